"""Pooling the named dimensions of an xarray `DataArray`, in memory or chunked."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import xarray

from adaptpool import _functions
from adaptpool._errors import InvalidArgumentError
from adaptpool._spec import Spec, entries

if TYPE_CHECKING:
    from adaptpool._client import Client

__all__ = ["pool"]

_Sizes = Mapping[Any, int | None]


def pool(
    array: xarray.DataArray,
    reduction: Literal["max", "min", "avg", "sum"],
    sizes: _Sizes,
    *,
    client: "Client | None" = None,
) -> xarray.DataArray:
    """Pools 1 to 3 dimensions adaptively, and skips NaN and the attribute `_FillValue`.

    A window with no other cell holds `_FillValue`, or else NaN. A coordinate along a pooled
    dimension gets each window's mean, or is dropped if it holds neither numbers nor times.

    Args:
        sizes: The new length of each pooled dimension, by its name.
        client: Pool the data on a server, and not in this process.
    """
    if not isinstance(array, xarray.DataArray):
        raise InvalidArgumentError(
            f"array is a {type(array).__name__}, but must be a DataArray; for a Dataset, "
            "use dataset.map(adaptpool.xarray.pool, args=(reduction, sizes))"
        )
    _check_sizes(array, sizes)
    pooler = _functions.pool if client is None else client.pool
    pooled = _pool_known(pooler, array.variable, reduction, sizes)

    changed = {dim: n for dim, n in pooled.sizes.items() if n != array.sizes[dim]}
    coords = array.coords.to_dataset()
    kept = coords.drop_dims(changed, errors="ignore").coords
    means = {
        name: mean
        for name, coord in coords.variables.items()
        if name not in kept and (mean := _mean_coordinate(pooler, coord, changed)) is not None
    }
    result = xarray.DataArray(pooled, kept, name=array.name, attrs=array.attrs)
    return result.assign_coords(means)


def _check_sizes(array: xarray.DataArray, sizes: _Sizes) -> None:
    """A spec's own errors would speak of axes, and of transposed ones."""
    if not (isinstance(sizes, Mapping) and 1 <= len(sizes) <= 3):
        raise InvalidArgumentError(f"sizes is {sizes!r}, but must map 1 to 3 dimensions to lengths")
    for dim, size in sizes.items():
        if dim not in array.dims:
            raise InvalidArgumentError(f"sizes names {dim!r}, but the dimensions are {array.dims}")
        if array.sizes[dim] == 0:
            raise InvalidArgumentError(f"sizes names {dim!r}, but that dimension is empty")
        entries(size, f"sizes[{dim!r}]")
    for dim, length in array.sizes.items():
        if math.isnan(length):
            raise InvalidArgumentError(
                f"array has chunks of unknown size along {dim!r}: "
                "call compute_chunk_sizes() on its data"
            )


def _fill_value(cells: xarray.Variable) -> Any:
    """The attribute in the cells' dtype, or None if no cell can equal it."""
    attribute = cells.attrs.get("_FillValue")
    given = np.ravel(math.nan if attribute is None else attribute)
    if given.size != 1 or given.dtype.kind in "OSU":
        raise InvalidArgumentError(f"_FillValue is {attribute!r}, but must be one number")
    if np.isnan(given[0]):
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        (fill,) = given.astype(cells.dtype)
    was_rounded = cells.dtype.kind not in "biu" and np.isfinite(fill)
    return fill if was_rounded or fill.item() == given.item() else None


def _pool_known(
    pooler: Any, cells: xarray.Variable, reduction: Any, sizes: _Sizes
) -> xarray.Variable:
    """Leaves out NaN and `_FillValue`, though a spec ignores only one value, which is a float64."""
    fill = _fill_value(cells)
    if fill is None:
        return _pool(pooler, cells, reduction, sizes, ignore=math.nan)
    if float(fill) != fill.item():  # Such as netCDF's default for 64-bit integers.
        known = cells != fill
        pooled = _pool(pooler, cells, reduction, sizes, mask=known)
        has_cells = _pool(pooler, known, "max", sizes).data
        return pooled.copy(data=np.where(has_cells, pooled.data, pooled.dtype.type(fill)))
    if cells.dtype.kind == "f":
        cells = cells.fillna(fill)  # type: ignore[no-untyped-call]
    return _pool(pooler, cells, reduction, sizes, ignore=float(fill))


def _pool(
    pooler: Any,
    cells: xarray.Variable,
    reduction: Any,
    sizes: _Sizes,
    ignore: float | None = None,
    mask: xarray.Variable | None = None,
) -> xarray.Variable:
    # The pooled dimensions become neighbours where the last of them is.
    pooled = [dim for dim in cells.dims if dim in sizes]
    after = cells.dims[cells.dims.index(pooled[-1]) + 1 :]
    before = [dim for dim in cells.dims if dim not in (*pooled, *after)]
    order = [*before, *pooled, *after]
    kept = None if mask is None else mask.transpose(*order).data
    lengths = [sizes[dim] for dim in pooled]
    spec = Spec(reduction, lengths, axis=len(before), ignore=ignore, mask=kept)
    (result,) = pooler(cells.transpose(*order).data, spec)
    return xarray.Variable(order, result.output).transpose(*cells.dims)


def _mean_coordinate(pooler: Any, coord: xarray.Variable, sizes: _Sizes) -> xarray.Variable | None:
    if coord.dtype.kind in "fiu":
        wide = coord.astype(np.float64) if coord.dtype.kind != "f" else coord
        data = _pool_known(pooler, wide, "avg", sizes).data
    elif zone := getattr(coord.dtype, "tz", None):
        utc = xarray.Variable(coord.dims, coord.to_index().tz_convert(None).to_numpy())
        data = pd.to_datetime(_mean_times(pooler, utc, sizes), utc=True).tz_convert(zone)
    elif coord.dtype.kind in "mM":
        data = _mean_times(pooler, coord.to_base_variable(), sizes)
    elif coord.size and all(hasattr(date, "timetuple") for date in coord.values.flat):
        # The dates of cftime's calendars.
        origin = coord.values.flat[0]
        offsets = xarray.Variable(coord.dims, (coord.values - origin).astype("m8[us]"))
        data = origin + _mean_times(pooler, offsets, sizes).astype("m8[us]").astype(object)
    else:
        return None
    return xarray.Variable(coord.dims, data, coord.attrs)


def _mean_times(pooler: Any, times: xarray.Variable, sizes: _Sizes) -> Any:
    """Exact to the dtype's unit. A float64 cannot hold nanoseconds, nor an int64 their sum."""
    known = times.notnull()
    ticks = times.astype(np.int64) * known
    count, high, low = (
        _pool(pooler, each, "sum", sizes).data.astype(np.int64)
        for each in (known, ticks // 2**32, ticks % 2**32)
    )
    divisor = np.maximum(count, 1)
    mean = high // divisor * 2**32 + (high % divisor * 2**32 + low) // divisor
    return np.where(count > 0, mean, np.iinfo(np.int64).min).astype(times.dtype)
