"""The coordinates of windows, and their bounds."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
import xarray
from xarray import Variable

from adaptpool.xarray._decoding import decode
from adaptpool.xarray._values import describe, pool_cells
from adaptpool.xarray._windows import Windows, even_step, share_cells

_DEGREES_EAST = {f"{word}{east}" for word in ("degree", "degrees") for east in ("_east", "_E", "E")}


def is_longitude(variable: Variable) -> bool:
    attrs = variable.attrs
    return str(attrs.get("units")) in _DEGREES_EAST or attrs.get("standard_name") == "longitude"


def mean(pooler: Any, coord: Variable, sizes: dict[Any, Windows]) -> Variable | None:
    """Each window's mean, or None if `coord` holds neither numbers nor times."""
    coord, zone = coord.to_base_variable(), getattr(coord.dtype, "tz", None)
    if coord.dtype.kind in "fiu":
        cells, fill, _ = decode(coord, selects=False)
        cells = cells if cells.dtype.kind == "f" else cells.astype(float).where(cells != fill)
        data = (_mean_longitudes if is_longitude(coord) else _mean)(pooler, cells, sizes).data
    elif zone:
        utc = Variable(coord.dims, coord.to_index().tz_convert(None).to_numpy())
        data = pd.to_datetime(_mean_times(pooler, utc, sizes), utc=True).tz_convert(zone)
    elif coord.dtype.kind in "mM":
        data = _mean_times(pooler, coord, sizes)
    elif coord.size and all(hasattr(date, "timetuple") for date in coord.values.flat):
        # The dates of cftime's calendars.
        origin = coord.values.flat[0]
        offsets = Variable(coord.dims, (coord.values - origin).astype("m8[us]"))
        data = origin + _mean_times(pooler, offsets, sizes).astype("m8[us]").astype(object)
    else:
        return None
    return _between(Variable(coord.dims, data), coord)


def _between(output: Variable, input: Variable) -> Variable:
    """Describes values that lie between the input's."""
    describe(output, input, as_stored=False)
    if "units" in output.encoding:  # Such a time need not be a whole number of them.
        output.encoding["dtype"] = np.dtype(float)
    return output


def _mean(pooler: Any, cells: Variable, sizes: dict[Any, Windows]) -> Variable:
    """By area, the means of evenly spaced cells would be only nearly even."""
    if cells.ndim == 1 and share_cells(sizes):
        line, (windows,) = cells.values, sizes.values()
        slack = 2**-22 * abs(line).max() if line.dtype == np.float32 else 0
        if (step := even_step(line.astype(float), slack)) is not None:
            centres = float(line[0]) - step / 2 + windows.centres(step)
            return Variable(cells.dims, centres.astype(line.dtype))
    return pool_cells(pooler, cells, "avg", sizes, ignore=np.nan)[0]


def _mean_longitudes(pooler: Any, cells: Any, sizes: dict[Any, Windows]) -> Any:
    """A grid around a pole cannot be unwrapped as a whole, but each of its lines can."""
    least, most = cells.min(), cells.max()
    west, wraps = (least < 0).astype(cells.dtype) * -180, False
    for dim, size in sizes.items():
        lines = xarray.apply_ufunc(
            _unwrap,
            cells,
            input_core_dims=[[dim]],
            output_core_dims=[[dim]],
            dask="parallelized",
            dask_gufunc_kwargs={"allow_rechunk": True},
            output_dtypes=[cells.dtype],
            vectorize=True,
        )
        wraps = (abs(lines - cells) > 180).any() | wraps
        cells = _mean(pooler, lines.transpose(*cells.dims), {dim: size})
    is_outside = wraps & ((cells < least) | (cells > most))
    return cells.where(np.logical_not(is_outside), (cells - west) % 360 + west)


def _unwrap(line: Any) -> Any:
    line, known = line.copy(), np.isfinite(line)
    line[known] = np.unwrap(line[known], period=360)
    return line


def _mean_times(pooler: Any, times: Variable, sizes: dict[Any, Windows]) -> Any:
    """A float64 cannot hold a date in nanoseconds, so whole cells are averaged as integers."""
    if share_cells(sizes):
        cells = times.values
        origin = cells.flat[np.isnat(cells).argmin()]  # The first that is known.
        unit = np.ones((), (origin - origin).dtype)
        offsets = _mean(pooler, Variable(times.dims, (cells - origin) / unit), sizes)
        return origin + offsets.data.round() * unit
    options = {"ignore": -(2**63), "output_dtype": "int64"}  # That is NaT.
    means, *_ = pool_cells(pooler, times.astype(np.int64), "avg", sizes, **options)
    return means.data.astype(times.dtype)


def bounded(dataset: xarray.Dataset) -> dict[Any, Variable]:
    """Each coordinate by the names that its bounds may have."""
    owners: dict[Any, Variable] = {}
    for name, owner in dataset.variables.items():
        links = owner.encoding | owner.attrs
        names = f"{name}_bnds", f"{name}_bounds", links.get("bounds"), links.get("climatology")
        owners |= dict.fromkeys(map(str, filter(None, names)), owner)
    return owners


def outer_edges(bounds: Variable, coord: Variable, sizes: dict[Any, Windows]) -> Variable | None:
    """The vertices of each window, or None if the cells are no boxes."""
    *dims, vertex = bounds.dims
    if bounds.sizes[vertex] == 2:  # Its other dimensions may be those of a formula's terms.
        dims = list(sizes)
    if vertex in sizes or len(dims) > 2 or bounds.sizes[vertex] != 2 ** len(dims):
        return None
    corners, edges = _corners(bounds, dims, is_longitude(coord)), bounds
    for dim, windows in sizes.items():
        axis, vertices = dims.index(dim), []
        for corner in corners:
            cells, fractions = windows.edges(corner[axis])
            sides = [corners.index((*corner[:axis], end, *corner[axis + 1 :])) for end in (0, 1)]
            ends = [edges.isel({dim: cells, vertex: [side]}).data for side in sides]
            edge = ends[corner[axis]]
            if windows.scale > 1:
                low, high = (own.astype(float) if own.dtype.kind in "iu" else own for own in ends)
                gap = (high - low + 180) % 360 - 180 if is_longitude(coord) else high - low
                inside = fractions.reshape([-1 if own == dim else 1 for own in bounds.dims]) % 1
                edge = np.where(inside > 0, low + gap * inside, edge)
            vertices.append(edge)
        edges = Variable(bounds.dims, np.concatenate(vertices, -1))
    if share_cells(sizes):
        return _between(edges, bounds)
    return describe(edges, bounds, as_stored=True)


def _corners(bounds: Variable, dims: list[Any], wraps: bool) -> tuple[tuple[int, ...], ...]:
    """For each vertex and dimension, 1 if it lies toward the next cell.

    Files often depart from CF's order, so this takes the one in which the first cells meet best.
    """
    cells = bounds.isel(dict.fromkeys(dims, slice(2))).transpose(*dims, ...).values
    cells = cells.astype(float) if cells.dtype.kind in "iu" else cells
    steps = [step for step in np.ndindex(*cells.shape[: len(dims)]) if sum(step) == 1]

    def distance(corners: Any) -> Any:
        gaps = [
            np.ravel(cells[step][..., i] - cells[(0,) * len(dims)][..., j])[0]
            for (i, near), (j, far) in itertools.permutations(enumerate(corners), 2)
            if (step := tuple(np.subtract(far, near))) in steps
        ]
        return sorted(
            (abs((gap + 180) % 360 - 180 if wraps else gap) for gap in gaps), reverse=True
        )

    in_cf = [(0,), (1,)] if len(dims) == 1 else [(0, 0), (0, 1), (1, 1), (1, 0)]
    return min(itertools.permutations(in_cf), key=distance)
