"""Pooling the named dimensions of an xarray `DataArray` or `Dataset`, in memory or chunked."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import xarray

from adaptpool import _dispatch
from adaptpool._errors import InvalidArgumentError
from adaptpool._spec import entries
from adaptpool.xarray import _coordinates, _georeference, _values

if TYPE_CHECKING:
    from adaptpool._client import Client

__all__ = ["pool"]

_DataT = TypeVar("_DataT", xarray.DataArray, xarray.Dataset)


def pool(
    array: _DataT,
    reduction: Literal["max", "min", "avg", "sum"],
    sizes: Mapping[Any, int | None],
    *,
    client: "Client | None" = None,
) -> _DataT:
    """Pools 1 to 3 dimensions adaptively, as if packing and no-data had been decoded first.

    Coordinates, bounds, attributes, encodings and a raster's transform describe the result.

    Args:
        sizes: The new length of each pooled dimension, by its name.
        client: Pool the data on a server, and not in this process.
    """
    if isinstance(array, xarray.DataArray):
        # Its own name may be that of a coordinate.
        result = pool(array.to_dataset(name="<array>"), reduction, sizes, client=client)["<array>"]
        result.name = array.name
        return result
    if not isinstance(array, xarray.Dataset):
        raise InvalidArgumentError(
            f"array is a {type(array).__name__}, but must be a DataArray or a Dataset"
        )
    lengths = _check_sizes(array, sizes)
    pooler = _dispatch.pool if client is None else client.pool
    changed = {dim: n for dim, n in lengths.items() if n != array.sizes[dim]}
    bounds, measures = _coordinates.bounded(array), _values.linked(array, "cell_measures")

    pooled: dict[Any, xarray.Variable | None] = {}
    for name, variable in array.variables.items():
        is_data = name in array.data_vars and name not in bounds
        own = {d: n for d, n in (lengths if is_data else changed).items() if d in variable.dims}
        if not own:
            continue
        if name in bounds:
            pooled[name] = _coordinates.outer_edges(variable, bounds[name], own)
        elif name in measures:
            pooled[name] = _values.reduce(pooler, variable, "sum", own)
        elif not is_data or (reduction == "avg" and _coordinates.is_longitude(variable)):
            pooled[name] = _coordinates.mean(pooler, variable, own)
        elif variable.dtype.kind in "cmMOSTU":
            raise InvalidArgumentError(
                f"{name} has dtype {variable.dtype}, but only real numbers are pooled: "
                "drop it, or make it a coordinate"
            )
        else:
            pooled[name] = _values.reduce(pooler, variable, reduction, own)

    dropped = {name for name, variable in pooled.items() if variable is None}
    result = array.drop_vars([*pooled, *array.data_vars])
    result = result.assign_coords({n: pooled[n] for n in array.coords if pooled.get(n) is not None})
    data = {n: pooled.get(n, array.variables[n]) for n in array.data_vars if n not in dropped}
    result = result.assign(data).copy()
    result.encoding.pop("source", None)
    for variable in result.variables.values():
        for links in (variable.attrs, variable.encoding):
            if links.get("bounds") in dropped:
                del links["bounds"]
    return _georeference.follow(array, result, changed)


def _check_sizes(dataset: xarray.Dataset, sizes: Mapping[Any, int | None]) -> dict[Any, int]:
    """A spec's own errors would speak of axes, and of transposed ones."""
    if not (isinstance(sizes, Mapping) and 1 <= len(sizes) <= 3):
        raise InvalidArgumentError(f"sizes is {sizes!r}, but must map 1 to 3 dimensions to lengths")
    for dim, cells in dataset.sizes.items():
        if math.isnan(cells):
            raise InvalidArgumentError(
                f"array has chunks of unknown size along {dim!r}: "
                "call compute_chunk_sizes() on its data"
            )
    lengths = {}
    for dim, size in sizes.items():
        if not dataset.sizes.get(dim):
            found = dict(dataset.sizes)
            raise InvalidArgumentError(f"sizes names {dim!r}, which is absent or empty in {found}")
        (length,) = entries([size], f"sizes[{dim!r}]")
        lengths[dim] = dataset.sizes[dim] if length is None else length
    return lengths
