import itertools

import cftime
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import adaptpool.xarray
from adaptpool import InvalidArgumentError
from tests.support.python_programs import run_python

pytestmark = pytest.mark.filterwarnings("ignore:All-NaN", "ignore:Mean of empty")


@pytest.fixture(params=["in_memory", "chunked"])
def pool(request):
    def pool(array, *args, **options):
        chunked = request.param == "chunked"
        result = adaptpool.xarray.pool(array.chunk(5) if chunked else array, *args, **options)
        assert isinstance(result.data, da.Array) == chunked
        return result.compute()

    return pool


def cube():
    rng = np.random.default_rng(0)
    cells = rng.integers(100, size=(4, 6, 2, 8)).astype("f8")
    cells[rng.random(cells.shape) < 0.3] = np.nan
    coords = {
        "time": pd.date_range("2020-01-01", periods=4, unit="ns"),
        "y": ("y", np.arange(6) * 10, {"units": "m"}),
        "band": ["red", "green"],
        "lat": (("x", "y"), np.arange(48.0).reshape(8, 6)),
        "crs": 4326,
    }
    return xr.DataArray(cells, coords, ("time", "y", "band", "x"), "rain", {"units": "mm"})


@pytest.mark.parametrize("reduction", ["avg", "max", "min"])
def test_any_dimensions_in_any_order_equal_coarsen(pool, reduction):
    array = cube()
    for count in (1, 2, 3):
        for dims in itertools.combinations(("x", "time", "y"), count):
            windows = array.coarsen({dim: array.sizes[dim] // 2 for dim in dims})
            expected = getattr(windows, reduction.replace("avg", "mean"))()
            actual = pool(array, reduction, dict.fromkeys(dims, 2))
            xr.testing.assert_allclose(actual, expected, rtol=1e-14)
            assert (actual.name, actual.attrs) == ("rain", {"units": "mm"})
            assert actual.y.attrs == {"units": "m"}
            assert set(actual.xindexes) == {"time", "y", "band"}


def test_a_client_pools_on_its_server(pool, start_server):
    server = start_server()
    client = adaptpool.Client(server.address, retry_for=0)
    expected = cube().coarsen(x=4).max()
    xr.testing.assert_allclose(pool(cube(), "max", {"x": 2}, client=client), expected)
    server.stop()
    with pytest.raises(adaptpool.UnavailableError):
        pool(cube(), "max", {"x": 2}, client=client)


@pytest.mark.parametrize(
    ("cells", "fill", "expected"),
    [
        (np.array([-9, -9, -9, 4, 2, 4], "i2"), -9, [-9, 4, 3]),
        (np.array([np.nan, -9, np.nan, 4, -9, 3], "f4"), -9, [-9, 4, 3]),
        (np.array([np.nan, np.nan, np.nan, 4, 2, 4]), np.nan, [np.nan, 4, 3]),
        (np.array([9.96921e36, 1, 2, 4, 3, 3], "f4"), 9.96921e36, [1, 3, 3]),
        (np.array([9, 9, 9, 4, 2, 4], "f4"), np.array([9], "f4"), [9, 4, 3]),
        (np.array([255, 255, 0, 4, 2, 4], "u1"), -1, [255, 2, 3]),
        (np.array([1, 1, 0, 4, 2, 4], "i2"), 1.5, [1, 2, 3]),
        (np.array([np.nan, np.nan, np.inf, 4, 2, 4], "f2"), 1e20, [np.nan, np.inf, 3]),
    ],
)
def test_the_fill_value_and_nan_are_skipped(pool, cells, fill, expected):
    array = xr.DataArray(cells, dims="x", attrs={"_FillValue": fill})
    np.testing.assert_array_equal(pool(array, "avg", {"x": 3}), expected)


@pytest.mark.parametrize("fill", [np.int64(2 - 2**63), np.uint64(2**64 - 2)])
def test_netcdfs_fill_values_for_64_bits_are_told_from_their_neighbours(pool, fill):
    cells = np.array([[fill, fill, fill, 4, fill, fill + 1]], fill.dtype).T
    array = xr.DataArray(cells[..., None], dims=("x", "band", "y"), attrs={"_FillValue": fill})
    for reduction in ("max", "min", "sum", "avg"):
        expected = np.array([fill, 4, fill + 1], "f8" if reduction == "avg" else fill.dtype)
        actual = pool(array, reduction, {"x": 3, "y": 1}).values.ravel()
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_a_coordinate_has_its_own_fill_value(pool):
    lat = ("x", [-999, 10, 20, 30], {"_FillValue": -999})
    assert pool(xr.DataArray(np.ones(4), {"lat": lat}, "x"), "avg", {"x": 2}).lat[0] == 10


def days(*numbers):
    return [cftime.Datetime360Day(2000, 2, int(day), int(day % 1 * 24)) for day in numbers]


@pytest.mark.parametrize(
    ("coordinate", "means"),
    [
        (np.array([2**24 + 1, 2**24 + 2, 0], "i4"), [2**24 + 1.5, 2**23 + 1]),
        (np.array([1, 3, 2**62 + 1], "M8[ns]"), np.array([2, 2**61 + 2], "M8[ns]")),
        (np.array([-7, "NaT", "NaT"], "m8[s]"), np.array([-7, "NaT"], "m8[s]")),
        (days(28, 29, 30), days(28.5, 29.5)),
        (
            pd.date_range("2020-01-01", periods=3, tz="Asia/Tokyo"),
            pd.date_range("2020-01-01 12:00", periods=2, tz="Asia/Tokyo"),
        ),
    ],
)
def test_a_pooled_coordinate_is_its_windows_mean(pool, coordinate, means):
    dropped = {"label": ("t", list("abc")), "seen": ("t", [*days(1), None, None])}
    array = xr.DataArray(np.ones(3), {"t": coordinate, **dropped}, "t")
    xr.testing.assert_identical(pool(array, "sum", {"t": 2}), xr.DataArray([2.0, 2], {"t": means}))


def test_a_dimension_that_keeps_its_length_keeps_its_labels(pool):
    assert pool(cube(), "max", {"band": None, "x": 1}).band.values.tolist() == ["red", "green"]


X = da.arange(8, chunks=3)


@pytest.mark.parametrize(
    ("array", "sizes", "message"),
    [
        (cube(), {"lon": 2}, r"names 'lon', but the dimensions are \('time'"),
        (cube(), 2, "sizes is 2, but must map 1 to 3 dimensions"),
        (cube(), dict.fromkeys(cube().dims, 1), "must map 1 to 3 dimensions"),
        (cube(), {"x": 2.5}, r"sizes\['x'\] is 2.5"),
        (cube()[:0], {"time": 1}, "names 'time', but that dimension is empty"),
        (xr.DataArray(X[X > 2], dims="x"), {"x": 1}, "chunks of unknown size along 'x'"),
        (cube().assign_attrs(_FillValue="none"), {"x": 1}, "_FillValue is 'none'"),
    ],
)
def test_errors_name_the_cause(array, sizes, message):
    with pytest.raises(InvalidArgumentError, match=message):
        adaptpool.xarray.pool(array, "avg", sizes)


def test_a_dataset_is_pooled_by_its_map():
    with pytest.raises(InvalidArgumentError, match="array is a Dataset"):
        adaptpool.xarray.pool(cube().to_dataset(), "avg", {"x": 2})
    pooled = cube().to_dataset().map(adaptpool.xarray.pool, args=("avg", {"x": 2}))
    assert pooled.sizes["x"] == 2


def test_dask_and_xarray_are_imported_only_by_those_who_use_them():
    source = "import sys, adaptpool; adaptpool.adaptive_max_pool1d([1], 1); print(*sys.modules)"
    assert not {"dask", "xarray"} & set(run_python(source))
