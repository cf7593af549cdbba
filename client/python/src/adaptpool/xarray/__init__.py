"""Pooling the named dimensions of an xarray `DataArray` or `Dataset`, in memory or chunked."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import xarray

from adaptpool._dispatch import pool_of
from adaptpool._errors import InvalidArgumentError
from adaptpool._spec import Reduction, choice, entries
from adaptpool.xarray import _coordinates, _georeference, _values
from adaptpool.xarray._windows import Windows

if TYPE_CHECKING:
    from adaptpool._client import Client

__all__ = ["coarsen", "pool"]

_DataT = TypeVar("_DataT", xarray.DataArray, xarray.Dataset)
_UNNAMED = "<array>"


def pool(
    array: _DataT,
    reduction: Reduction,
    sizes: Mapping[Any, int | None],
    *,
    weights: xarray.DataArray | None = None,
    min_count: int | None = None,
    client: "Client | None" = None,
) -> _DataT:
    """Pools 1 to 3 dimensions to new lengths, as if packing and no-data had been decoded first.

    An avg or sum takes its share of a cell on a window's edge, and the others take all of it.
    Coordinates, bounds, attributes, encodings and a raster's transform describe the result.

    Args:
        sizes: The new length of each pooled dimension, by its name.
        weights: For avg and sum, such as the cells' areas. A variable that has none of their
            dimensions is pooled without them.
        min_count: A window with fewer known cells is no-data.
        client: Pool the data on a server, and not in this process.
    """
    windows = _divide(array, sizes, "sizes", Windows.adaptive)
    return _pool(array, reduction, windows, weights, min_count, client)


def coarsen(
    array: _DataT,
    reduction: Reduction,
    factors: Mapping[Any, int],
    *,
    weights: xarray.DataArray | None = None,
    min_count: int | None = None,
    client: "Client | None" = None,
) -> _DataT:
    """As `pool`, but in blocks of so many cells along each dimension. The last may be short."""
    windows = _divide(array, factors, "factors", Windows.blocks)
    return _pool(array, reduction, windows, weights, min_count, client)


def _pool(
    array: _DataT,
    reduction: Reduction,
    windows: dict[Any, Windows],
    weights: Any,
    min_count: int | None,
    client: Any,
) -> _DataT:
    if isinstance(array, xarray.DataArray):
        # Its own name may be that of a coordinate.
        dataset = array.to_dataset(name=_UNNAMED)
        result = _pool(dataset, reduction, windows, weights, min_count, client)[_UNNAMED]
        result.name = array.name
        return result
    choice(Reduction, reduction, "reduction")
    weights = None if weights is None else _check_weights(array, weights)
    pooler = pool_of(client)
    changed = {dim: own for dim, own in windows.items() if own.stride != own.scale or not own.size}
    bounds, measures = _coordinates.bounded(array), _values.linked(array, "cell_measures")

    pooled: dict[Any, xarray.Variable | None] = {}
    for name, variable in array.variables.items():
        is_data = name in array.data_vars and name not in bounds
        own = {d: n for d, n in (windows if is_data else changed).items() if d in variable.dims}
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
            own_weights = _weights_for(variable, name, weights)
            pooled[name] = _values.reduce(pooler, variable, reduction, own, own_weights, min_count)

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


def _divide(
    array: Any, sizes: Mapping[Any, Any], field: str, make: Callable[[int, int], Windows]
) -> dict[Any, Windows]:
    """A spec's own errors would speak of axes, and of transposed ones."""
    if not isinstance(array, xarray.DataArray | xarray.Dataset):
        raise InvalidArgumentError(
            f"array is a {type(array).__name__}, but must be a DataArray or a Dataset"
        )
    if not (isinstance(sizes, Mapping) and 1 <= len(sizes) <= 3):
        raise InvalidArgumentError(f"{field} is {sizes!r}, but must map 1 to 3 dimensions to ints")
    for dim, cells in array.sizes.items():
        if math.isnan(cells):
            raise InvalidArgumentError(
                f"array has chunks of unknown size along {dim!r}: "
                "call compute_chunk_sizes() on its data"
            )
    windows = {}
    for dim, given in sizes.items():
        if not (length := array.sizes.get(dim)):
            found = dict(array.sizes)
            raise InvalidArgumentError(
                f"{field} names {dim!r}, which is absent or empty in {found}"
            )
        (size,) = entries([given], f"{field}[{dim!r}]")
        if field == "factors" and not size:
            raise InvalidArgumentError(f"factors[{dim!r}] is {size}, but must be at least 1")
        windows[dim] = make(length, length if size is None else size)
    return windows


def _check_weights(dataset: xarray.Dataset, weights: Any) -> xarray.Variable:
    if not isinstance(weights, xarray.DataArray) or not {*weights.dims} <= {*dataset.dims}:
        given = getattr(weights, "dims", f"a {type(weights).__name__}")
        raise InvalidArgumentError(
            f"weights is {given}, but must be a DataArray on some of {tuple(dataset.dims)}"
        )
    try:
        xarray.align(dataset, weights, join="exact", copy=False)
    except ValueError as error:
        raise InvalidArgumentError(f"weights must have the array's coordinates: {error}") from None
    return weights.variable.to_base_variable()


def _weights_for(variable: xarray.Variable, name: Any, weights: Any) -> Any:
    if weights is None or {*weights.dims} <= {*variable.dims}:
        return weights
    if {*weights.dims} & {*variable.dims}:
        raise InvalidArgumentError(
            f"weights has the dimensions {weights.dims}, but {name} has only {variable.dims}"
        )
    return None
