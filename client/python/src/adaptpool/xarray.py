"""Pooling the named dimensions of an xarray `DataArray`, in memory or chunked."""

import math
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import xarray

from adaptpool import _in_process
from adaptpool._errors import InvalidArgumentError
from adaptpool._spec import Spec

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
    for dim in sizes.keys() - set(array.dims):
        raise InvalidArgumentError(f"sizes names {dim!r}, but the dimensions are {array.dims}")
    pooler = _in_process.pool if client is None else client.pool
    cells, ignore = array.variable, array.attrs.get("_FillValue")
    if ignore is None:
        ignore = math.nan
    elif cells.dtype.kind == "f" and not np.isnan(ignore):
        # A spec ignores only one value.
        cells = cells.fillna(cells.dtype.type(ignore))  # type: ignore[no-untyped-call]
    pooled = _pool(pooler, cells, reduction, sizes, ignore=ignore)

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


def _pool(
    pooler: Any, cells: xarray.Variable, reduction: Any, sizes: _Sizes, **options: Any
) -> xarray.Variable:
    # The pooled dimensions become neighbours where the last of them is.
    pooled = [dim for dim in cells.dims if dim in sizes]
    after = cells.dims[cells.dims.index(pooled[-1]) + 1 :] if pooled else ()
    order: list[Hashable] = [dim for dim in cells.dims if dim not in (*pooled, *after)]
    spec = Spec(reduction, [sizes[dim] for dim in pooled], axis=len(order), **options)
    order += [*pooled, *after]
    (result,) = pooler(cells.transpose(*order).data, spec)
    return xarray.Variable(order, result.output).transpose(*cells.dims)


def _mean_coordinate(pooler: Any, coord: xarray.Variable, sizes: _Sizes) -> xarray.Variable | None:
    if coord.dtype.kind in "fiu":
        wide = coord.astype(np.float64) if coord.dtype.kind != "f" else coord
        data = _pool(pooler, wide, "avg", sizes, ignore=math.nan).data
    elif zone := getattr(coord.dtype, "tz", None):
        utc = xarray.Variable(coord.dims, coord.to_index().tz_convert(None).to_numpy())
        data = pd.to_datetime(_mean_times(pooler, utc, sizes), utc=True).tz_convert(zone)
    elif coord.dtype.kind in "mM":
        data = _mean_times(pooler, coord.to_base_variable(), sizes)
    elif coord.size and hasattr(origin := coord.values.flat[0], "timetuple"):
        # The dates of cftime's calendars.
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
