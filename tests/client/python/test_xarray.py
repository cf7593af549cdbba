import functools
import itertools

import cftime
import dask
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
    def pool(array, *args, function=adaptpool.xarray.pool, **options):
        chunked = request.param == "chunked"
        result = function(array.chunk(5) if chunked else array, *args, **options)
        assert dask.is_dask_collection(result) == chunked
        return result.compute()

    return pool


@pytest.fixture
def coarsen(pool):
    return functools.partial(pool, function=adaptpool.xarray.coarsen)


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


@pytest.mark.parametrize("reduction", ["avg", "max", "sum"])
def test_blocks_equal_those_of_xarrays_padded_coarsen(coarsen, reduction):
    array, factors = cube().drop_vars("time"), {"x": 3, "y": 4, "time": 9}
    windows = array.coarsen(factors, boundary="pad")
    expected = getattr(windows, reduction.replace("avg", "mean"))().where(windows.count() > 0)
    xr.testing.assert_allclose(coarsen(array, reduction, factors), expected, rtol=1e-14)


def test_a_sum_is_conserved(pool, coarsen):
    counts = line(range(1, 8), "i2")
    blocks = coarsen(counts, "sum", {"x": 3})
    assert (blocks.values.tolist(), blocks.dtype) == ([6, 15, 7], np.int64)
    np.testing.assert_allclose(pool(counts, "sum", {"x": 2}), [8, 20], rtol=1e-14)


def test_a_mode_or_median_is_stored_as_its_input(coarsen):
    array = line([9, 9, 2, 1, 1, 7, 9, 9, 9, 3, 5], "u1", _FillValue=9, flag_values=[1, 2])
    for reduction in ("mode", "median"):
        result = coarsen(array, reduction, {"x": 3})
        xr.testing.assert_identical(result, line([2, 1, 9, 3], "u1", **array.attrs))
        assert result.dtype == "u1"


@pytest.mark.parametrize("dims", [("y",), ("x", "time"), ("band", "x", "y", "time")])
def test_weights_mean_what_xarrays_do(pool, dims):
    array = cube()
    shape = [array.sizes[dim] for dim in dims]
    weights = xr.DataArray(np.random.default_rng(0).integers(3, size=shape), dims=dims)
    expected = array.weighted(weights).mean(["y", "x"])
    result = pool(xr.Dataset({"rain": array}), "avg", {"y": 1, "x": 1}, weights=weights)
    np.testing.assert_allclose(result.rain.squeeze(), expected, rtol=1e-14)
    assert result.y == 25


def test_a_variable_without_the_weights_dimensions_is_not_weighted(pool):
    dataset = xr.Dataset({"a": (("t", "y"), [[1.0, 5], [3, 7]]), "b": ("t", [1.0, 2])})
    result = pool(dataset, "avg", {"t": 1, "y": 1}, weights=xr.DataArray([3, 1], dims="y"))
    assert (result.a.item(), result.b.item()) == (3, 1.5)
    with pytest.raises(InvalidArgumentError, match=r"but b has only \('t',\)"):
        pool(dataset, "avg", {"t": 1}, weights=dataset.a)


@pytest.mark.parametrize("reduction", ["avg", "sum", "max", "mode"])
@pytest.mark.parametrize("attrs", [{}, {"_FillValue": 99}])
@pytest.mark.parametrize("dtype", ["u1", "i8", "f4"])
def test_a_window_with_too_few_cells_is_no_data(coarsen, dtype, attrs, reduction):
    result = coarsen(line([4, 4, 4], dtype, **attrs), reduction, {"x": 2}, min_count=2)
    np.testing.assert_array_equal(decoded(result), [8 if reduction == "sum" else 4, NAN])


@pytest.mark.parametrize(
    ("factor", "options", "message"),
    [
        (0, {}, r"factors\['y'\] is 0"),
        (None, {}, r"factors\['y'\] is None"),
        (2, {"weights": np.ones(6)}, "weights is a ndarray, but must be a DataArray"),
        (2, {"weights": xr.DataArray([1], dims="z")}, r"weights is \('z',\)"),
        (2, {"weights": cube().y[::-1]}, "weights must have the array's coordinates"),
        (2, {"weights": -cube().y}, "weights"),
        (2, {"min_count": -1}, "min_count is -1"),
    ],
)
def test_wrong_blocks_and_weights_are_named(coarsen, factor, options, message):
    with pytest.raises(InvalidArgumentError, match=message):
        coarsen(cube(), "avg", {"y": factor}, **options)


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
        (np.array([-9, -9, -9, 4, 2, 4], "i2"), -9, [np.nan, 4, 3]),
        (np.array([np.nan, -9, np.nan, 4, -9, 3], "f4"), -9, [np.nan, 4, 3]),
        (np.array([np.nan, np.nan, np.nan, 4, 2, 4]), np.nan, [np.nan, 4, 3]),
        (np.array([9.96921e36, 1, 2, 4, 3, 3], "f4"), 9.96921e36, [1, 3, 3]),
        (np.array([9, 9, 9, 4, 2, 4], "f4"), np.array([9], "f4"), [np.nan, 4, 3]),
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
    cells = np.array([[fill, fill, fill, 4, fill, int(fill) + 1]], fill.dtype).T
    array = xr.DataArray(cells[..., None], dims=("x", "band", "y"), attrs={"_FillValue": fill})
    for reduction in ("max", "min", "sum", "avg"):
        actual = pool(array, reduction, {"x": 3, "y": 1})
        dtype = "f8" if reduction == "avg" else fill.dtype
        expected = np.array([actual.attrs["_FillValue"], 4, int(fill) + 1], dtype)
        np.testing.assert_array_equal(actual.values.ravel(), expected)
        assert actual.dtype == dtype


def test_a_coordinate_has_its_own_fill_value(pool):
    lat = ("x", [-999, 10, 20, 30], {"_FillValue": -999})
    assert pool(xr.DataArray(np.ones(4), {"lat": lat}, "x"), "avg", {"x": 2}).lat[0] == 10


def days(*numbers):
    return [cftime.Datetime360Day(2000, 2, int(day), int(day % 1 * 24)) for day in numbers]


@pytest.mark.parametrize(
    ("coordinate", "means"),
    [
        (np.array([2**24 + 1, 2**24 + 4, 1], "i4"), [2**24 + 2, (2**24 + 6) / 3]),
        (np.array([1, 4, 31], "M8[ns]") + 2**62, np.array([2, 22], "M8[ns]") + 2**62),
        (np.array([-7, "NaT", "NaT"], "m8[s]"), np.array([-7, "NaT"], "m8[s]")),
        (np.float32([10, 20, 30]), np.float32([12.5, 27.5])),
        (days(28, 29, 30), days(28.25, 29.75)),
        (
            pd.date_range("2020-01-01", periods=3, tz="Asia/Tokyo"),
            pd.date_range("2020-01-01 06:00", periods=2, freq="36h", tz="Asia/Tokyo"),
        ),
    ],
)
def test_a_pooled_coordinate_is_its_windows_mean(pool, coordinate, means):
    if hasattr(coordinate, "tz") and xr.DataArray(coordinate).dtype == object:
        pytest.skip("this xarray has no time zones")
    dropped = {"label": ("t", list("abc")), "seen": ("t", [*days(1), None, None])}
    array = xr.DataArray(np.ones(3), {"t": coordinate, **dropped}, "t")
    for reduction, value in {"sum": 1.5, "max": 1.0}.items():
        expected = xr.DataArray([value] * 2, {"t": means})
        xr.testing.assert_identical(pool(array, reduction, {"t": 2}).round(9), expected)


def test_the_mean_of_whole_cells_of_time_is_exact(coarsen):
    times = np.array([1, 2**62 + 1, "NaT", 7, "NaT"], "M8[ns]")
    result = coarsen(xr.DataArray(np.ones(5), {"when": ("t", times)}, "t"), "avg", {"t": 2})
    np.testing.assert_array_equal(result.when, np.array([2**61 + 1, 7, "NaT"], "M8[ns]"))


def test_a_dimension_that_keeps_its_length_keeps_its_labels(pool):
    assert pool(cube(), "max", {"band": None, "x": 1}).band.values.tolist() == ["red", "green"]


X = da.arange(8, chunks=3)


@pytest.mark.parametrize(
    ("array", "sizes", "message"),
    [
        (cube(), {"lon": 2}, "names 'lon', which is absent or empty in {'time': 4"),
        (cube(), 2, "sizes is 2, but must map 1 to 3 dimensions"),
        (cube(), dict.fromkeys(cube().dims, 1), "must map 1 to 3 dimensions"),
        (cube(), {"x": 2.5}, r"sizes\['x'\] is \[2.5\]"),
        (cube()[:0], {"time": 1}, "names 'time', which is absent or empty in {'time': 0"),
        (xr.DataArray(X[X > 2], dims="x"), {"x": 1}, "chunks of unknown size along 'x'"),
        (cube().assign_attrs(_FillValue="none"), {"x": 1}, "_FillValue is 'none'"),
        (cube().assign_attrs(scales=(1, 2, 3)), {"x": 1}, "must have an entry for each band"),
        (cube().to_dataset().assign(note=("band", ["a", "b"])), {"band": 1}, "note has dtype <U1"),
        (np.ones(3), {"x": 1}, "array is a ndarray"),
    ],
)
def test_errors_name_the_cause(array, sizes, message):
    with pytest.raises(InvalidArgumentError, match=message):
        adaptpool.xarray.pool(array, "avg", sizes)


NAN = np.nan


def line(cells, dtype, **attrs):
    return xr.DataArray(np.array(cells, dtype), dims="x", name="v", attrs=attrs)


def decoded(array):
    return xr.decode_cf(array.to_dataset()).v.values


@pytest.mark.parametrize("dtype", ["i2", "f4"])
@pytest.mark.parametrize(
    "attrs",
    [
        {"nodata": -9999},
        {"nodatavals": (-9999.0,)},
        {"fill_value": -9999},
        {"missing_value": "-9999"},
        {"missing_value": [-9999, 99], "_FillValue": 7},
        {"valid_range": [0, 30]},
        {"valid_range": "0, 30", "_FillValue": 31},
        {"valid_min": 10},
    ],
)
@pytest.mark.filterwarnings("ignore:variable 'v' has multiple fill values")
def test_every_mark_of_no_data_is_left_out(pool, attrs, dtype):
    array = line([10, -9999, 20, 30, *[-9999] * 4], dtype, **attrs)
    for reduction, expected in {"avg": 20, "sum": 60, "min": 10, "max": 30}.items():
        result = pool(array, reduction, {"x": 2})
        assert result[0] == expected
        # Whatever marks the empty window, it is no-data to the next reader.
        assert pool(result, "avg", {"x": 1}) == expected


def test_cells_above_the_valid_range_are_left_out(pool):
    for attrs in ({"valid_max": 30}, {"valid_range": [0, 30]}):
        assert pool(line([10, 9999, 20, 30], "i2", **attrs), "avg", {"x": 1}) == 20


@pytest.mark.parametrize("reduction", ["avg", "sum", "max", "min"])
@pytest.mark.parametrize(
    "attrs",
    [
        {"scale_factor": 0.1, "add_offset": 273},
        {"scale_factor": -0.5, "_FillValue": np.int8(-1)},
        {"add_offset": np.float32(3), "missing_value": np.int8(-1)},
        {"_Unsigned": "true"},
        {"_Unsigned": "true", "_FillValue": np.int8(-1), "scale_factor": 2.0},
    ],
)
@pytest.mark.filterwarnings("ignore:saving variable v with floating point data")
def test_packed_cells_mean_what_xarray_decodes(pool, attrs, reduction, tmp_path):
    array = line([10, 20, -100, 100, -1, 127, -1, -1], "i1", **attrs)
    windows = xr.DataArray(decoded(array).reshape(4, 2), dims=("x", "cell"))
    options = {"min_count": 1} if reduction == "sum" else {}
    expected = getattr(windows, reduction.replace("avg", "mean"))("cell", **options)
    for input in (array, xr.decode_cf(array.to_dataset()).v):
        pool(input, reduction, {"x": 4}).to_netcdf(tmp_path / "v.nc")
        np.testing.assert_allclose(xr.load_dataarray(tmp_path / "v.nc"), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("attrs", "mean"),
    [
        ({"scale_factor": np.float32(0.1), "valid_range": np.int8([3, 7])}, 0.5),
        ({"scale_factor": -0.1, "add_offset": 273.0, "valid_range": np.int8([3, 7])}, 272.5),
        ({"scale_factor": 0.5, "valid_range": np.float32([1.5, 3.5])}, 2.5),
        ({"scale_factor": 0.1, "nodata": -2}, 0.6),
        ({"_Unsigned": "true", "valid_range": np.int8([8, -2])}, 131),
    ],
)
def test_limits_and_marks_count_in_stored_units_even_once_decoded(pool, attrs, mean):
    array = line([-2, 3, 7, 8], "i1", **attrs)
    for input in (array, xr.decode_cf(array.to_dataset()).v):
        result = pool(input, "avg", {"x": 1})
        assert result.item() == pytest.approx(mean)
        assert not attrs.keys() & (result.attrs | result.encoding).keys()


@pytest.mark.parametrize("dtype", ["i2", "f4"])
@pytest.mark.parametrize("reduction", ["avg", "sum"])
def test_a_result_that_equals_the_fill_value_is_still_data(pool, dtype, reduction, tmp_path):
    array = line([-3, 3, 0, 0], dtype, _FillValue=0)
    for input in (array, xr.decode_cf(array.to_dataset()).v):
        pool(input, reduction, {"x": 2}).to_netcdf(tmp_path / "v.nc")
        np.testing.assert_array_equal(xr.load_dataarray(tmp_path / "v.nc"), [0, NAN])


def test_a_max_is_stored_as_its_input_and_a_mean_is_no_flag(pool):
    attrs = {"_FillValue": 9, "flag_values": [1, 2], "valid_max": 2, "scale_factor": 2.0}
    array = line([1, 2, 9, 7], "u1", **attrs, actual_range=[1, 2], cell_methods="time: mean")
    expected = line([2, 9], "u1", **attrs, cell_methods="time: mean x: maximum")
    result = pool(array, "max", {"x": 2})
    xr.testing.assert_identical(result, expected)
    assert result.dtype == "u1"
    assert pool(array, "avg", {"x": 2}).attrs.keys() == {"_FillValue", "cell_methods"}


@pytest.mark.parametrize(
    ("longitudes", "means"),
    [
        ([177, 179, -179, -177], [180]),
        ([171, 179, -179, -175, -173, -171], [175, -177, -172]),
        ([357, 359, 1, 7], [1]),
        ([0, 10], [-2.5, 2.5, 7.5, 12.5]),
        ([178, NAN, -176], [-179]),
        ([20, 140, 260, 380, 400, 420], [80, 320, 410]),
    ],
)
def test_longitudes_are_averaged_the_short_way_round(pool, longitudes, means):
    east = {"units": "degrees_east"}
    coords = {
        "lon": ("x", longitudes, east),
        "grid": (("x", "y"), np.c_[longitudes, longitudes], east),
    }
    array = xr.DataArray(np.ones((len(longitudes), 2)), coords, ("x", "y"))
    result = pool(array, "max", {"x": len(means), "y": 1})
    grids = [result.grid.values[:, 0]] if len(means) < len(longitudes) else []
    for actual in (result.lon.values, *grids):
        assert np.where(actual == -180, 180, actual).tolist() == means


def climate():
    def edges(values):
        return np.c_[values[:-1], values[1:]]

    days = pd.date_range("2020-01-01", periods=5, unit="ns").values
    variables = {
        "tas": (("time", "lat"), np.arange(20.0).reshape(4, 5), {"cell_measures": "area: areas"}),
        "areas": ("lat", np.ones(5)),
        "lat_bnds": (("lat", "nv"), edges(np.arange(50.0, -1, -10))),
        "days": (("time", "nv"), edges(days)),
        "model": ((), "ours"),
        "members": ("member", [1, 2]),
    }
    coords = {
        "time": ("time", days[:-1], {"bounds": "days"}),
        "lat": ("lat", np.arange(45.0, 0, -10), {"bounds": "lat_bnds"}),
    }
    return xr.Dataset(variables, coords, {"title": "a run"})


@pytest.mark.parametrize("decode_coords", [True, "all"])
@pytest.mark.parametrize("engine", ["netcdf4", "zarr"])
@pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type")
def test_a_dataset_goes_from_file_to_file(pool, engine, decode_coords, tmp_path):
    def through_a_file(dataset, name, **options):
        (dataset.to_zarr if engine == "zarr" else dataset.to_netcdf)(tmp_path / name, **options)
        return xr.load_dataset(tmp_path / name, engine=engine, decode_coords=decode_coords)

    packing = {"dtype": "i2", "scale_factor": 1.0, "add_offset": 5.0, "_FillValue": -1000}
    encoding = {
        "tas": packing | ({"chunks": (4, 4)} if engine == "zarr" else {"zlib": True}),
        "time": {"units": "days since 2000-01-01", "dtype": "i4"},
    }
    input = through_a_file(climate(), "input", encoding=encoding)
    result = through_a_file(pool(input, "avg", {"lat": 2, "time": 2}), "output")
    np.testing.assert_allclose(result.tas, [[3.3, 5.7], [13.3, 15.7]])
    assert result.lat.values.tolist() == [37.5, 12.5]
    assert result.lat_bnds.values.tolist() == [[50, 25], [25, 0]]
    assert result.days.dt.day.values.tolist() == [[1, 3], [3, 5]]
    assert result.time.dt.hour.values.tolist() == [12, 12]
    assert result.time.encoding["units"] == "days since 2000-01-01"
    assert list(pool(input, "avg", {"lat": 2})) == list(input)
    assert result.areas.values.tolist() == pytest.approx([2.5, 2.5])
    assert (result.coords.keys(), result.attrs) == (input.coords.keys(), input.attrs)
    xr.testing.assert_identical(result[["model", "members"]], input[["model", "members"]])
    assert engine == "zarr" or result.tas.encoding["zlib"]
    highest = through_a_file(pool(input, "max", {"lat": 1}), "highest")
    assert highest.tas.values.ravel().tolist() == [4, 9, 14, 19]
    assert highest.tas.encoding.items() >= packing.items()


def test_bounds_keep_their_order_of_vertices(pool):
    rising = climate().isel(nv=[1, 0])
    assert pool(rising, "avg", {"lat": 2}).lat_bnds.values.tolist() == [[25, 50], [0, 25]]
    lon = ("lon", [179, -179], {"units": "degrees_east"})
    wrapped = xr.Dataset({"lon_bnds": (("lon", "nv"), [[178, 180], [-180, -178]])}, {"lon": lon})
    assert pool(wrapped, "avg", {"lon": 1}).lon_bnds.values.tolist() == [[178, -178]]


def test_bounds_of_another_calendar_may_fall_within_a_cell(pool):
    edges = np.c_[days(1, 2, 3), days(2, 3, 4)]
    dataset = xr.Dataset({"t_bnds": (("t", "nv"), edges)}, {"t": days(1.5, 2.5, 3.5)})
    assert pool(dataset, "avg", {"t": 2}).t_bnds.values.tolist() == [days(1, 2.5), days(2.5, 4)]


def test_bounds_that_fall_within_a_cell_survive_the_file(pool, tmp_path):
    climate().to_netcdf(tmp_path / "in.nc", encoding={"time": {"units": "days since 2020-01-01"}})
    pool(xr.load_dataset(tmp_path / "in.nc"), "avg", {"time": 3}).to_netcdf(tmp_path / "out.nc")
    result = xr.load_dataset(tmp_path / "out.nc", decode_times=False)
    assert result.time.units.startswith("days")
    np.testing.assert_allclose(result.days, np.array([[0, 4], [4, 8], [8, 12]]) / 3)


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [0, 3, 2, 1], [2, 3, 0, 1]])
def test_the_bounds_of_a_curved_grid_are_its_windows_corners(pool, order):
    def corners(nodes):
        return np.dstack([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]])[
            ..., order
        ]

    nodes = np.random.default_rng(0).random((5, 7))
    lat = (("j", "i"), corners(nodes).mean(-1), {"bounds": "vertices"})
    grid = xr.Dataset({"vertices": (("j", "i", "nv"), corners(nodes))}, {"lat": lat})
    np.testing.assert_array_equal(
        pool(grid, "avg", {"j": 2, "i": 2}).vertices, corners(nodes[::2, ::3])
    )
    plane = np.add.outer(np.arange(5) * 30, np.arange(7) * 4)
    even = grid.assign(vertices=grid.vertices.copy(data=corners(plane)))
    expected = corners(np.add.outer(np.arange(4) * 40, np.arange(5) * 6))
    np.testing.assert_allclose(pool(even, "avg", {"j": 3, "i": 4}).vertices, expected)
    triangles = pool(grid.isel(nv=slice(3)).assign(v=grid.lat), "avg", {"j": 2})
    assert "vertices" not in triangles
    assert "bounds" not in triangles.lat.attrs


def test_a_large_variable_in_a_file_is_read_in_chunks(tmp_path, monkeypatch):
    line(np.arange(1000), "f8").to_netcdf(tmp_path / "v.nc")
    monkeypatch.setattr("adaptpool._slabs._SLAB_BYTES", 1000)
    with xr.open_dataarray(tmp_path / "v.nc") as array:
        with dask.config.set({"array.chunk-size": "1KiB"}):
            assert adaptpool.xarray.pool(array, "avg", {"x": 2}).data.tolist() == [249.5, 749.5]
        assert not array._in_memory


def test_dask_and_xarray_are_imported_only_by_those_who_use_them():
    source = "import sys, adaptpool; adaptpool.adaptive_max_pool1d([1], 1); print(*sys.modules)"
    assert not {"dask", "xarray"} & set(run_python(source))


def test_a_sum_of_integers_within_limits_is_exact():
    cells = np.array([*[30001] * 1001, -5], np.int16)
    total = adaptpool.xarray.pool(
        xr.DataArray(cells, dims="x", attrs={"valid_min": 0}), "sum", {"x": 1}
    )
    assert total.item() == 30001 * 1001
