"""A Dask array, however it is chunked, is pooled as the same array in memory is."""

import dataclasses
import pickle

import dask
import dask.array as da
import ml_dtypes
import numpy as np
import pytest
from dask.callbacks import Callback
from dask.sizeof import sizeof

import adaptpool
from adaptpool import InvalidArgumentError, Spec
from tests.support.python_programs import run_python

DTYPES = ["f8", "f4", ">f4", "f2", ml_dtypes.bfloat16, "i1", "u1", "i2", "i4", "i8", "u8", bool]


@pytest.fixture(autouse=True)
def one_task_at_a_time():
    with dask.config.set(scheduler="synchronous"):
        yield


def random_chunks(rng, shape, most):
    """Uneven, and now and then empty."""
    borders = (np.sort(rng.integers(0, n + 1, rng.integers(most))) for n in shape)
    return tuple(tuple(np.diff([0, *b, n]).tolist()) for b, n in zip(borders, shape, strict=True))


def random_cells(rng, shape):
    """Few distinct values, so that there are ties."""
    dtype = np.dtype(DTYPES[rng.integers(len(DTYPES))])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return rng.choice(np.array([limits.min, 0, 1, 2, limits.max], dtype), shape)
    values = [0.0, -0.0, 1, 2, 0.1, -1000.7, 1000.3, np.nan, np.inf, -np.inf]
    odd = rng.choice([0, 0.01, 1])
    weights = np.array([1] * 7 + [odd] * 3)
    return rng.choice(values, shape, p=weights / weights.sum()).astype(dtype)


def random_windows(rng, lengths):
    if rng.random() < 0.25:
        return {
            "spans": [np.sort(rng.integers(0, n + 1, (rng.integers(1, 9), 2))) for n in lengths]
        }
    if rng.random() < 0.5:
        most = [rng.choice([3, n, 2 * n]) for n in lengths]
        return {"output_size": [int(rng.integers(m + 1)) or None for m in most]}
    dilation = rng.choice([1, 1, 2, 5], len(lengths))
    kernel = rng.integers(1, np.minimum((lengths - 1) // dilation + 1, rng.choice([3, 99])) + 1)
    return {
        "kernel": kernel,
        "dilation": dilation,
        "stride": rng.integers(1, 6, len(lengths)),
        "padding": rng.integers((dilation * (kernel - 1) + 1) // 2 + 1) * rng.integers(2),
        "ceil_mode": rng.random() < 0.5,
        "count_padding": rng.random() < 0.5,
    }


def random_job(rng):
    axes = rng.choice([1, 2, 2, 3])
    lengths = rng.integers(1, (80, 40, 20)[axes - 1], axes)
    before, after = (rng.integers(1, 4, rng.integers(n)).tolist() for n in (3, 2))
    shape = (*before, *lengths.tolist(), *after)
    reduction = str(rng.choice(["max", "min", "avg", "avg", "sum", "mode", "median"]))
    mask_shape = [lengths, (*before[:1], *lengths), shape][rng.integers(3)]
    spec = Spec(
        reduction,
        axis=len(before),
        return_indices=reduction in ("max", "min") and rng.random() < 0.7,
        index_dtype=str(rng.choice(["int64", "int32"])),
        mask=rng.random(mask_shape) < rng.choice([0.1, 0.8]) if rng.random() < 0.3 else None,
        ignore=[None, None, np.nan, 0, 2][rng.integers(5)],
        return_counts=rng.random() < 0.3,
        min_count=[None, None, 0, 2, 9][rng.integers(5)],
        **random_windows(rng, lengths),
    )
    x = random_cells(rng, shape)
    if reduction in ("avg", "sum"):
        may_round = reduction == "avg" and x.itemsize < 8  # Wider ones take no shares or weights.
        weights = rng.choice(
            [0, 0.25, 1, 3], np.where(rng.random(len(mask_shape)) < 0.3, 1, mask_shape)
        )
        spec = dataclasses.replace(
            spec,
            weights=weights if rng.random() < 0.3 and not spec.count_padding else None,
            windows=str(rng.choice(["overlap", "area"])) if spec.output_size else None,
            output_dtype=[None, "f4", "f8", *[x.dtype] * 3][rng.integers(6 if may_round else 3)],
        )
    chunks = random_chunks(rng, before, 2) + random_chunks(rng, lengths, (8, 4, 3)[axes - 1])
    return x, chunks + random_chunks(rng, after, 2), spec


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    assert np.asarray(actual).dtype == np.asarray(expected).dtype


def assert_within_the_bound(actual, x, spec):
    """Against the job in float64, by the bound of results.md."""
    wide, spec = x.astype("f8"), dataclasses.replace(spec, output_dtype=None)
    (exact,) = adaptpool.pool(wide, spec)
    (magnitude,) = adaptpool.pool(np.where(wide == spec.ignore, wide, abs(wide)), spec)
    bound = 32 * 2.0 ** (-52 if actual.itemsize == 8 else -23) * magnitude.output
    if actual.dtype.kind in "iu":
        bound += 1.5
    elif actual.itemsize == 2:
        bound += float(ml_dtypes.finfo(actual.dtype).eps) * abs(exact.output) + 2.0**-24
    with np.errstate(invalid="ignore", over="ignore"):
        close = abs(actual.astype("f8") - exact.output) <= bound
        is_whole = actual.dtype.kind in "iu"
        rounded = (np.nan_to_num(exact.output) if is_whole else exact.output).astype(actual.dtype)
    np.testing.assert_array_equal(actual[~close].astype("f8"), rounded[~close].astype("f8"))


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize("seed", range(3))
def test_random_jobs_equal_those_in_memory(pooler, seed):
    rng = np.random.default_rng([seed, pooler is adaptpool])
    for _ in range(50 if pooler is adaptpool else 8):
        x, chunks, spec = random_job(rng)
        print(x.dtype, chunks, spec)
        (expected,) = adaptpool.pool(x, spec)
        lazy_spec = spec
        if spec.mask is not None and rng.random() < 0.5:
            lazy_spec = dataclasses.replace(spec, mask=da.from_array(spec.mask * 256, 7))
        if spec.weights is not None and rng.random() < 0.5:
            lazy_spec = dataclasses.replace(lazy_spec, weights=da.from_array(spec.weights, 7))
        chunked = da.from_array(x, chunks)
        if rng.random() < 0.3:
            chunked = chunked.map_blocks(np.asfortranarray, meta=x[:0])
        (lazy,) = pooler.pool(chunked, lazy_spec)
        output, indices, counts = dask.compute(lazy.output, lazy.indices, lazy.counts)

        assert lazy.output.shape == output.shape == expected.output.shape
        assert lazy.output.dtype == output.dtype == expected.output.dtype
        assert_same(indices, expected.indices)
        assert_same(counts, expected.counts)
        if output.dtype.kind in "iu" and spec.weights is None and spec.windows != "area":
            np.testing.assert_array_equal(output, expected.output)
        elif spec.reduction not in ("avg", "sum"):
            np.testing.assert_array_equal(output.astype("f8"), expected.output.astype("f8"))
        else:
            assert_within_the_bound(output, x, spec)


def test_the_functions_and_layers_compute_nothing_until_asked(pooler):
    reads = []

    def read(chunk):
        reads.append(chunk.shape)
        return chunk

    x = da.arange(10.0, chunks=4).map_blocks(read, meta=np.empty(0))
    y, i = pooler.adaptive_max_pool1d(x, 3, return_indices=True)
    mean = pooler.adaptive_avg_pool1d(x, 3, mask=x != 0)
    least = adaptpool.nn.AdaptiveMaxPool1d(1)(-x)
    assert not reads
    results = [each.tolist() for each in dask.compute(y, i, mean, least)]
    assert results == [[3, 6, 9], [3, 6, 9], [2, 4.5, 7.5], [0]]
    assert len(reads) == 3


def test_a_graph_is_built_without_a_server_and_can_be_pickled(server):
    x = da.arange(10.0, chunks=4)
    absent = adaptpool.Client("unix:absent.sock").adaptive_avg_pool1d(x, 3)
    present = adaptpool.Client(server.address).adaptive_avg_pool1d(x, 3)
    assert absent.name != present.name
    assert pickle.loads(pickle.dumps(present)).compute().tolist() == [1.5, 4.5, 7.5]


@pytest.mark.parametrize("size", [1, 3, 7, 100, 320])
def test_no_task_holds_more_than_a_few_chunks(size):
    x = da.from_array(np.ones((640, 640)), chunks=64)
    chunk_bytes, held = x.blocks[0, 0].nbytes, []

    def measure(key, graph, state):
        held.append(sum(sizeof(state["cache"][each]) for each in state["dependencies"][key]))

    lazy = adaptpool.adaptive_avg_pool2d(x, size)
    with Callback(pretask=measure):
        assert (lazy == 1).all().compute(optimize_graph=False)
    assert chunk_bytes <= max(held) < 4 * chunk_bytes


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_parts_do_not_overflow_where_the_window_does_not(dtype):
    most = np.finfo(dtype).max
    x = da.full(70, most, dtype=dtype, chunks=3)
    assert adaptpool.adaptive_avg_pool1d(x, 1).compute() == pytest.approx([most], rel=1e-6)
    if dtype != "f8":
        x = da.from_array(np.array([most, most, -most, -most], dtype), 2)
        assert adaptpool.pool(x, Spec("sum", 1))[0].output.compute() == [0]


@pytest.mark.parametrize("dtype", ["u1", "i2", "i8", "u8"])
def test_a_mean_in_parts_is_rounded_once_and_never_to_ignore(dtype):
    top = np.iinfo(dtype).max
    cells = [
        [1, 2, 1, 2],
        [2, 3, 2, 3],
        [top, top - 1] * 2,
        [8, 10, 8, 10],
        [8, 10, 7, 10],
        [9] * 4,
    ]
    x = da.from_array(np.array(cells, dtype), (6, 1))
    means = adaptpool.adaptive_avg_pool1d(x, 1, output_dtype=dtype, ignore=9)
    assert_same(means.compute().ravel(), np.array([2, 2, top - 1, 10, 8, 9], dtype))


def test_cells_are_shared_by_area_and_weighted_across_chunks(pooler):
    x = da.from_array(np.array([0.0, 0, 10, 0, 0]), 2)
    means, sums = pooler.pool(x, [Spec(each, 2, windows="area") for each in ("avg", "sum")])
    np.testing.assert_allclose([means.output, sums.output], [[2, 2], [5, 5]])
    y = da.from_array(np.array([np.nan, 3, 6, 12]), 2)
    np.testing.assert_allclose(pooler.adaptive_avg_pool1d(y, 1, weights=[0, 1, 2, 3]), [8.5])


def test_indices_count_past_32_bits():
    x = da.zeros(2**33 + 32, dtype="u1", chunks=((2**33, 32),))
    _, indices = adaptpool.adaptive_max_pool1d(x, 2**29 + 2, return_indices=True)
    assert indices[-2:].compute().tolist() == [2**33, 2**33 + 16]


@pytest.mark.parametrize("kernel", [5, 50, 150])
def test_the_tasks_of_a_rolling_mean_grow_with_the_chunks_and_not_with_the_kernel(kernel):
    x = np.random.default_rng(0).random((200, 3))
    (lazy,) = adaptpool.pool(da.from_array(x, (1, 3)), Spec("avg", kernel=kernel, stride=1, axis=0))
    assert len(lazy.output.dask) < 8 * len(x)
    expected = np.lib.stride_tricks.sliding_window_view(x, kernel, 0).mean(-1)
    np.testing.assert_allclose(lazy.output.compute(), expected, rtol=1e-14)


def test_a_chunk_may_have_more_windows_than_a_message_holds(start_server):
    client = adaptpool.Client(start_server("--max-message-size", "5MiB").address)
    x = np.arange(1_000_001, dtype="i4")
    lazy = client.adaptive_max_pool1d(da.from_array(x, 900_000), 700_000)
    np.testing.assert_array_equal(lazy.compute(), adaptpool.adaptive_max_pool1d(x, 700_000))


@pytest.mark.parametrize(("library", "plans"), [("dask.array", True), ("dask_array", False)])
def test_an_expression_array_gives_a_lazy_one_of_its_kind(library, plans):
    """Dask's kind of array is chosen before it is imported."""
    if np.lib.NumpyVersion(np.__version__) < "2.0.0":
        pytest.skip("the oldest libraries have no expression arrays")
    source = f"""
import dask, numpy as np, adaptpool
dask.config.set({{"array.query-planning": {plans}, "scheduler": "synchronous"}})
import {library} as da
reads = []
x = da.arange(10.0, chunks=4).map_blocks(lambda c: reads.append(c) or c, meta=np.empty(0)) * 2
y, i = adaptpool.adaptive_max_pool1d(x[::-1], 3, return_indices=True, mask=x != 0)
(z,) = adaptpool.pool(x, adaptpool.Spec("sum", spans=[[[8, 10], [0, 3]]], mask=[1] * 10))
print(type(y) is type(z.output) is type(x), len(reads))
print(*(y + 1).compute(), *i.compute(), *z.output.compute())
"""
    assert " ".join(run_python(source)) == "True 0 17.0 13.0 7.0 1 3 6 34.0 6.0"


def test_lengths_follow_the_chunks_of_the_batch(pooler):
    x = da.from_array(np.arange(12.0).reshape(3, 4), (2, 4))
    assert pooler.adaptive_avg_pool1d(x, 1, lengths=[4, 0, 2]).compute().tolist() == [
        [1.5],
        [0],
        [8.5],
    ]


def test_masked_chunks_give_a_masked_result(pooler):
    x = da.ma.masked_less(da.arange(8.0, chunks=3), 3)
    assert pooler.adaptive_avg_pool1d(x, 4).compute().tolist() == [None, 3, 4.5, 6.5]
    _, indices = pooler.adaptive_max_pool1d(x, 4, return_indices=True)
    assert indices.compute().tolist() == [None, 3, 5, 7]
    (few,) = pooler.pool(x, Spec("sum", 4, min_count=2, return_counts=True))
    assert few.output.compute().tolist() == [None, None, 9, 13]
    assert few.counts.compute().tolist() == [0, 1, 2, 2]
    disguised = x.map_blocks(lambda chunk: chunk, meta=np.empty(0))
    with pytest.raises(InvalidArgumentError, match="a chunk is a masked array"):
        pooler.adaptive_avg_pool1d(disguised, 4).compute()


def test_chunks_of_another_dtype_than_declared_are_converted_or_refused():
    x = da.arange(10, dtype="i2", chunks=4)
    halves = x.map_blocks(lambda chunk: chunk / 2, dtype="i2")
    with pytest.raises(InvalidArgumentError, match="chunk is float64, but its Dask array is int16"):
        adaptpool.adaptive_max_pool1d(halves, 6).compute()
    sums = adaptpool.pool(x.map_blocks(lambda chunk: chunk, dtype="f4"), Spec("sum", 5))[0].output
    assert_same(sums.compute(), np.float32([1, 5, 9, 13, 17]))


def test_an_empty_batch_or_size_gives_an_empty_result():
    assert adaptpool.adaptive_avg_pool1d(da.ones((0, 8), chunks=4), 3).compute().shape == (0, 3)
    assert adaptpool.adaptive_avg_pool1d(da.ones((2, 8), chunks=4), 0).compute().shape == (2, 0)


X = da.ones((2, 8), chunks=4)


@pytest.mark.parametrize(
    ("x", "spec", "message"),
    [
        (X[X[:, 0] > 0], Spec("max", 1), "input has chunks of unknown size along axis 0"),
        (X, Spec("max", 1, mask=X[X > 0] > 0), r"specs\[0\].mask has chunks of unknown size"),
        (X, Spec("max", 1, mask=X), r"mask is float64 \[2, 8\], but must be bool"),
        (X, Spec("max", 1, mask=[1, 0]), r"with the shape \[8\] or \[2, 8\]"),
        (X, Spec("avg", 1, weights=[1, 2]), r"weights is int64 \[2\], .* shape \[8\] or \[2, 8\]"),
        (X, Spec("max", 1, weights=np.ones(8)), "weights"),
        (X, Spec("sum", 3), "windows"),
        (X, Spec("max", 1, lengths=[1, 2]), r"pass input.rechunk\(\{1: -1\}\)"),
        (X, Spec("max", 1, lengths=[1]), r"the input \[2,8\] needs 2"),
        (X, Spec("max", 1, regions=[[0, 0, 0, 1, 1]]), "cannot be pooled by regions"),
        (X, Spec("max", (1, 1, 1)), r"pools 3 axes from axis -3, which the input \[2, 8\] lacks"),
        (X, Spec("max", kernel=9), "the padded input is only 8 long"),
        (X, Spec("max"), "output_size has 0 entries"),
        (X, "max", "must be an adaptpool.Spec"),
        (X.astype(complex), Spec("max", 1), "input has dtype complex128"),
    ],
)
def test_a_wrong_job_is_refused_at_once(x, spec, message):
    with pytest.raises(InvalidArgumentError, match=message):
        adaptpool.pool(x, [spec])
