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
    ],
)
def test_the_fill_value_and_nan_are_skipped(pool, cells, fill, expected):
    array = xr.DataArray(cells, dims="x", attrs={"_FillValue": fill})
    np.testing.assert_array_equal(pool(array, "avg", {"x": 3}), expected)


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
    array = xr.DataArray(np.ones(3), {"t": coordinate, "label": ("t", list("abc"))}, "t")
    xr.testing.assert_identical(pool(array, "sum", {"t": 2}), xr.DataArray([2.0, 2], {"t": means}))


def test_a_dimension_that_keeps_its_length_keeps_its_labels(pool):
    assert pool(cube(), "max", {"band": None, "x": 1}).band.values.tolist() == ["red", "green"]


def test_errors_name_the_cause():
    with pytest.raises(InvalidArgumentError, match=r"names 'lon', but the dimensions are \('time'"):
        adaptpool.xarray.pool(cube(), "avg", {"lon": 2})
    with pytest.raises(InvalidArgumentError, match="array is a Dataset"):
        adaptpool.xarray.pool(cube().to_dataset(), "avg", {"x": 2})
    pooled = cube().to_dataset().map(adaptpool.xarray.pool, args=("avg", {"x": 2}))
    assert pooled.sizes["x"] == 2


def test_dask_and_xarray_are_imported_only_by_those_who_use_them():
    source = "import sys, adaptpool; adaptpool.adaptive_max_pool1d([1], 1); print(*sys.modules)"
    assert not {"dask", "xarray"} & set(run_python(source))
