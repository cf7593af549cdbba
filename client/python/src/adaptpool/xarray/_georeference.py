"""Keeping a raster where it lies, in the attributes and coordinates that rioxarray reads."""

import json
from typing import Any

import numpy as np
import xarray

from adaptpool.xarray._values import linked
from adaptpool.xarray._windows import Windows, even_step

_NAMES = (
    {"x", "lon", "longitude", "projection_x_coordinate"},
    {"y", "lat", "latitude", "projection_y_coordinate"},
)


def follow(
    input: xarray.Dataset, result: xarray.Dataset, changed: dict[Any, Windows]
) -> xarray.Dataset:
    """Gives a raster's cells the size of their windows, from the same corner."""
    names = linked(input, "grid_mapping") | {"spatial_ref"}
    mappings = [v.attrs for name, v in result.variables.items() if name in names and not v.ndim]
    owners = [result.attrs, *(variable.attrs for variable in result.variables.values())]
    affines = [attrs for attrs in owners if np.shape(attrs.get("transform", 0)) in ((6,), (9,))]
    dims = _raster_dims(input)
    if not (mappings or affines) or not any(changed[dim].size for dim in changed.keys() & dims):
        return result
    factors = [changed[dim].width if dim in changed else 1 for dim in dims]
    grids = [_even_grid(input, dim) for dim in dims]

    def moved(affine: Any) -> list[float]:
        """Rows of x and y, as (by column, by row, origin). Slicing leaves a stored one stale."""
        rows = np.array(affine, float).reshape(-1, 3)
        for i, grid in enumerate(grids):
            if grid:
                rows[i, [i, 2]] = grid
        return (rows * [*factors, 1]).ravel().tolist()  # type: ignore[no-any-return]

    for attrs in affines:
        attrs["transform"] = tuple(moved(attrs["transform"]))
        attrs.pop("res", None)
    for attrs in mappings:
        if "GeoTransform" in attrs or all(grids):
            gdal = np.array(attrs.get("GeoTransform", "0 " * 6).split()).reshape(2, 3)
            gdal = np.roll(np.reshape(moved(np.roll(gdal, -1, 1)), (2, 3)), 1, 1)
            attrs["GeoTransform"] = " ".join(map(str, gdal.flat))
        if isinstance(attrs.get("gcps"), str):
            points = json.loads(attrs["gcps"])
            for point in points["features"]:
                point["properties"]["col"] /= factors[0]
                point["properties"]["row"] /= factors[1]
            attrs["gcps"] = json.dumps(points)
        attrs.pop("rpcs", None)
    for dim, factor, grid in zip(dims, factors, grids, strict=True):
        if grid and factor != 1:
            centres = grid[1] + changed[dim].centres(grid[0])
            result = result.assign_coords({dim: result[dim].variable.copy(data=centres)})
    return result


def _raster_dims(dataset: xarray.Dataset) -> list[Any]:
    """Those of x and y, or None for one that is gone. With no hint, they are the last two."""

    def words(dim: Any) -> set[str]:
        attrs = dataset[dim].attrs
        return {str(word).lower() for word in (dim, attrs.get("axis"), attrs.get("standard_name"))}

    dims = [next((dim for dim in dataset.dims if words(dim) & names), None) for names in _NAMES]
    widest = max((variable.dims for variable in dataset.variables.values()), key=len)
    return dims if any(dims) else [*reversed(widest), None][:2]


def _even_grid(dataset: xarray.Dataset, dim: Any) -> tuple[float, float] | None:
    """The step and the first edge of a coordinate that is evenly spaced, to float32's precision."""
    if dim not in dataset.coords or dataset[dim].dtype.kind not in "fiu":
        return None
    centres = dataset[dim].values.astype(float)
    step = even_step(centres, 2**-22 * abs(centres).max(initial=0))
    return None if step is None else (step, centres[0] - step / 2)
