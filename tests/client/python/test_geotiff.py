"""A GeoTIFF that rioxarray opens, and then writes once it is pooled, stays where it lies."""

import numpy as np
import pytest
import rasterio
import rioxarray
import xarray as xr
from rasterio import Affine
from rasterio.control import GroundControlPoint

from adaptpool.xarray import coarsen, pool

pytestmark = pytest.mark.filterwarnings(
    "ignore::rasterio.errors.NotGeoreferencedWarning", "ignore:::rioxarray", "ignore:Use `@`"
)

GRID = Affine(10, 0, 1000, 0, -10, 2000)
CELLS = np.arange(16, dtype="i2").reshape(1, 4, 4)


@pytest.fixture
def geotiff(tmp_path):
    def write(cells=CELLS, transform=GRID, scales=None, offsets=None, **profile):
        profile |= dict(zip(("count", "height", "width"), cells.shape, strict=True))
        path = tmp_path / "input.tif"
        with rasterio.open(
            path, "w", dtype=cells.dtype, crs=32633, transform=transform, **profile
        ) as file:
            file.write(cells)
            if scales:
                file.scales, file.offsets = scales, offsets
        return path

    return write


@pytest.fixture
def saved(tmp_path):
    def through_a_file(raster):
        raster.rio.to_raster(tmp_path / "output.tif")
        return rioxarray.open_rasterio(tmp_path / "output.tif", mask_and_scale=True).load()

    return through_a_file


@pytest.mark.parametrize(
    "options", [{}, {"chunks": 3}, {"parse_coordinates": False}, {"band_as_variable": True}]
)
@pytest.mark.parametrize(("height", "width"), [(2, 2), (1, 1), (3, 1), (4, 7)])
def test_the_bounds_never_move(geotiff, saved, options, height, width):
    raster = rioxarray.open_rasterio(geotiff(), **options)
    result = pool(raster, "avg", {"y": height, "x": width})
    for each in (result, saved(result)):
        assert each.rio.transform().almost_equals(GRID * Affine.scale(4 / width, 4 / height))
        assert each.rio.bounds() == pytest.approx((1000, 1960, 1040, 2000))
        assert each.rio.crs == "EPSG:32633"
    assert raster.rio.transform() == GRID


def test_blocks_keep_the_corner_and_their_size_where_the_last_is_short(geotiff, saved):
    result = coarsen(rioxarray.open_rasterio(geotiff()), "max", {"y": 3, "x": 9})
    for each in (result, saved(result)):
        assert each.rio.transform().almost_equals(GRID * Affine.scale(9, 3))
        assert each.values.tolist() == [[[11], [15]]]


def test_a_sliced_renamed_or_transposed_raster_stays_in_place(geotiff, saved):
    raster = rioxarray.open_rasterio(geotiff())
    sliced = pool(raster.isel(x=slice(2, 4), y=slice(None, None, -1)), "max", {"y": 1, "x": 1})
    assert saved(sliced).rio.transform() == Affine(20, 0, 1020, 0, 40, 1960)
    expected = Affine(20, 0, 1000, 0, -10, 2000)
    assert pool(raster.transpose("x", ...), "max", {"x": 2}).rio.transform() == expected
    renamed = pool(raster.rename(x="e", y="n"), "max", {"e": 2})
    assert renamed.rio.set_spatial_dims("e", "n").rio.transform() == expected


def test_a_rotated_raster_and_control_points_stay_in_place(geotiff, saved):
    rotated = GRID * Affine.rotation(30)
    result = pool(rioxarray.open_rasterio(geotiff(transform=rotated)), "avg", {"y": 1, "x": 2})
    assert saved(result).rio.transform().almost_equals(rotated * Affine.scale(2, 4))
    points = [GroundControlPoint(row, col, col, -row) for row, col in [(0, 0), (4, 0), (4, 4)]]
    raster = rioxarray.open_rasterio(geotiff(transform=None, gcps=points))
    moved = saved(pool(raster, "avg", {"y": 1, "x": 2})).rio.get_gcps()
    assert [(p.row, p.col, p.x) for p in moved] == [(0, 0, 0), (1, 0, 0), (1, 2, 4)]


def test_a_transform_in_the_attributes_or_only_in_the_coordinates_is_followed():
    bare = xr.DataArray(CELLS[0], dims=("y", "x"), attrs={"transform": tuple(GRID)})
    mapped = xr.DataArray(CELLS[0], {"y": 1995 - 10 * np.arange(4), "x": 1005 + 10 * np.arange(4)})
    for raster in (bare, mapped.rio.write_crs(32633, grid_mapping_name="crs")):
        assert pool(raster, "avg", {"y": 1, "x": 1}).rio.transform() == GRID * Affine.scale(4)


@pytest.mark.parametrize("options", [{}, {"masked": True}, {"mask_and_scale": True}])
@pytest.mark.parametrize(
    ("scales", "offsets"), [((1, 1), (0, 0)), ((0.5, 0.5), (3, 3)), ((2, -1), (0, 7))]
)
def test_values_and_no_data_survive_the_file(geotiff, saved, options, scales, offsets):
    cells = np.array([[[1, 4, 5, 5, 200, 5]], [[2, 3, 5, 5, 200, 201]]], "u1")
    path = geotiff(cells, nodata=5, scales=scales, offsets=offsets)
    raster = rioxarray.open_rasterio(path, **options)
    if "mask_and_scale" in options and "scales" in raster.attrs:
        pytest.skip("this rioxarray keeps the scales that it has applied")
    values = np.where(cells == 5, np.nan, (cells.T * np.array(scales) + offsets).T)
    windows = xr.DataArray(values.reshape(2, 1, 3, 2))
    for reduction, expected in {
        "avg": windows.mean("dim_3"),
        "sum": windows.sum("dim_3", min_count=1),
        "max": windows.max("dim_3"),
    }.items():
        result = pool(raster, reduction, {"x": 3})
        np.testing.assert_array_equal(saved(result), expected)


def test_each_band_has_its_own_no_data():
    bands = xr.DataArray([[1, 2], [1, 2]], dims=("band", "x"), attrs={"nodatavals": (1, 2)})
    assert pool(bands, "max", {"x": 1}).values.tolist() == [[2], [1]]
