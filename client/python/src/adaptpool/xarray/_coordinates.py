"""The coordinates of windows, and their bounds."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
import xarray
from xarray import Variable

from adaptpool.xarray._decoding import decode
from adaptpool.xarray._values import describe, pool_cells

_DEGREES_EAST = {f"{word}{east}" for word in ("degree", "degrees") for east in ("_east", "_E", "E")}


def is_longitude(variable: Variable) -> bool:
    attrs = variable.attrs
    return str(attrs.get("units")) in _DEGREES_EAST or attrs.get("standard_name") == "longitude"


def mean(pooler: Any, coord: Variable, sizes: dict[Any, int]) -> Variable | None:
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
    means = describe(Variable(coord.dims, data), coord, as_stored=False)
    if "units" in means.encoding:  # A mean time need not be a whole number of them.
        means.encoding["dtype"] = np.dtype(float)
    return means


def _mean(pooler: Any, cells: Variable, sizes: dict[Any, int]) -> Variable:
    return pool_cells(pooler, cells, "avg", sizes, ignore=np.nan)[0]


def _mean_longitudes(pooler: Any, cells: Any, sizes: dict[Any, int]) -> Any:
    """A grid around a pole cannot be unwrapped as a whole, but each of its lines can."""
    least, most = cells.min(), cells.max()
    west = (least < 0).astype(cells.dtype) * -180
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
        cells = _mean(pooler, lines.transpose(*cells.dims), {dim: size})
    return cells.where((least <= cells) & (cells <= most), (cells - west) % 360 + west)


def _unwrap(line: Any) -> Any:
    line, known = line.copy(), np.isfinite(line)
    line[known] = np.unwrap(line[known], period=360)
    return line


def _mean_times(pooler: Any, times: Variable, sizes: dict[Any, int]) -> Any:
    """Exact to the dtype's unit. A float64 cannot hold nanoseconds, nor an int64 their sum."""
    known = times.notnull()
    ticks = times.astype(np.int64) * known
    count, high, low = (
        pool_cells(pooler, each, "sum", sizes)[0].data.astype(np.int64)
        for each in (known, ticks // 2**32, ticks % 2**32)
    )
    divisor = np.maximum(count, 1)
    mean = high // divisor * 2**32 + (high % divisor * 2**32 + low) // divisor
    return np.where(count > 0, mean, np.iinfo(np.int64).min).astype(times.dtype)


def bounded(dataset: xarray.Dataset) -> dict[Any, Variable]:
    """Each coordinate by the names that its bounds may have."""
    owners: dict[Any, Variable] = {}
    for name, owner in dataset.variables.items():
        links = owner.encoding | owner.attrs
        names = f"{name}_bnds", f"{name}_bounds", links.get("bounds"), links.get("climatology")
        owners |= dict.fromkeys(map(str, filter(None, names)), owner)
    return owners


def outer_edges(bounds: Variable, coord: Variable, sizes: dict[Any, int]) -> Variable | None:
    """Each vertex from the window's cell at that corner, or None if the cells are no boxes."""
    *dims, vertex = bounds.dims
    if bounds.sizes[vertex] == 2:  # Its other dimensions may be those of a formula's terms.
        dims = list(sizes)
    if vertex in sizes or len(dims) > 2 or bounds.sizes[vertex] != 2 ** len(dims):
        return None
    vertices = []
    for i, corner in enumerate(_corners(bounds, dims, is_longitude(coord))):
        cells = {}
        for dim in sizes:
            is_last, length, size = corner[dims.index(dim)], bounds.sizes[dim], sizes[dim]
            cells[dim] = (np.arange(is_last, size + is_last) * length - is_last) // max(size, 1)
        vertices.append(bounds.isel({**cells, vertex: [i]}))
    edges = np.concatenate([own.data for own in vertices], -1)
    return describe(Variable(bounds.dims, edges), bounds, as_stored=True)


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
