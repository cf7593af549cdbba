"""Against the tools of microscopy and mapping: tensorstore, GDAL, OpenCV and ome-zarr."""

import cv2
import dask.array as da
import numpy as np
import pytest
import rasterio
import tensorstore as ts
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader

import adaptpool

INTEGERS = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"]
FACTORS = [(1, 2, 2), (2, 2, 2), (3, 1, 4), (5, 7, 9)]


def random_cells(shape, dtype, values=None):
    """Of the dtype's whole range, or of so many values from it."""
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        cells = rng.standard_normal(shape).astype(dtype)
    else:
        cells = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return cells if values is None else rng.choice(cells.ravel()[:values], shape)


def tensorstores(x, factors, method):
    return ts.downsample(ts.array(x), factors, method).read().result()


def assert_same(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


@pytest.fixture(params=["in_memory", "chunked"])
def given(request):
    return np.asarray if request.param == "in_memory" else lambda x: da.from_array(x, 17)


@pytest.mark.parametrize("factors", FACTORS)
@pytest.mark.parametrize("dtype", [*INTEGERS, "f4", "f8"])
@pytest.mark.parametrize("reduction", ["mode", "median"])
def test_modes_and_medians_equal_tensorstores(given, reduction, dtype, factors):
    expected = x = random_cells((11, 37, 29), dtype, values=6)
    for level in adaptpool.pyramid(given(x), reduction, factors, 2):
        expected = tensorstores(expected, factors, reduction)
        assert_same(level, expected)


@pytest.mark.parametrize("factors", FACTORS)
@pytest.mark.parametrize("dtype", INTEGERS)
def test_rounded_means_equal_tensorstores(given, dtype, factors):
    x = random_cells((11, 37, 29), dtype)
    for n, level in enumerate(adaptpool.pyramid(given(x), "avg", factors, 2), 1):
        assert_same(level, tensorstores(x, [f**n for f in factors], "mean"))


SIZES = [(7, 10), (36, 52), (1, 53), (18, 3)]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "f4", "f8"])
def test_area_means_equal_opencvs(given, dtype, size):
    """OpenCV's shares are float32, so an integer near a tie may be rounded the other way."""
    x = random_cells((37, 53, 3), dtype)
    options = {"windows": "area", "output_dtype": dtype, "channels_last": True}
    actual = np.asarray(adaptpool.adaptive_avg_pool2d(given(x), size, **options))
    expected = cv2.resize(x, size[::-1], interpolation=cv2.INTER_AREA)
    assert actual.dtype == expected.dtype
    np.testing.assert_allclose(actual, expected, 0, 1e-5 if "f" in dtype else 1)
    assert "f" in dtype or np.mean(actual == expected) > 0.98


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("no_data", [None, -9999])
def test_area_means_equal_gdals(given, no_data, size):
    x = random_cells((37, 53), "f4")
    x[(x > 0.5) | (np.arange(53) < 12)] = no_data or 0
    grid = {"height": 37, "width": 53, "transform": rasterio.Affine.scale(2, -2)}
    with rasterio.open("", "w+", "MEM", count=1, dtype=x.dtype, nodata=no_data, **grid) as raster:
        raster.write(x, 1)
        expected = raster.read(1, out_shape=size, resampling=rasterio.enums.Resampling.average)
    actual = adaptpool.adaptive_avg_pool2d(given(x), size, windows="area", ignore=no_data)
    np.testing.assert_allclose(actual, expected, 0, 1e-5)


def test_the_recipes_print_what_the_guide_shows_and_ome_zarr_reads_theirs(follow):
    names = follow("pyramids.md")

    image, _, labels = Reader(parse_url("volume.ome.zarr"))()
    volume, modes = names["volume"].compute(), names["cells"].compute()
    assert len(image.data) == len(labels.data) == 4
    for n in range(4):
        assert_same(image.data[n], tensorstores(volume, [1, 2**n, 2**n], "mean"))
        assert_same(labels.data[n], modes)
        modes = tensorstores(modes, [1, 2, 2], "mode")
    assert image.metadata["coordinateTransformations"][3][0]["scale"] == [2, 4, 4]

    (quick,) = Reader(parse_url("quick.ome.zarr"))()
    for n in range(3):
        assert_same(quick.data[n], tensorstores(volume[:, :197], [2**n] * 3, "mean"))
    assert quick.metadata["coordinateTransformations"][2][0]["scale"] == [8, 2, 2]
