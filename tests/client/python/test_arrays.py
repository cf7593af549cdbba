"""An array gives the same result however it is stored: here, in one message or as a stream."""

import sys
import tracemalloc

import array_api_strict
import ml_dtypes
import numpy as np
import pytest

import adaptpool


def memory_mapped(x, folder):
    np.save(folder / "x.npy", x)
    return np.load(folder / "x.npy", mmap_mode="r")


STORAGE = {
    "fortran": lambda x, _: np.asfortranarray(x),
    "every_other": lambda x, _: np.repeat(x, 2, axis=-1)[..., ::2],
    "reversed": lambda x, _: x[:, ::-1].copy()[:, ::-1],
    "big_endian": lambda x, _: x.astype(">f4"),
    "misaligned": lambda x, _: np.frombuffer(b"x" + x.tobytes(), "f4", offset=1).reshape(x.shape),
    "memory_mapped": memory_mapped,
    "bfloat16_fortran": lambda x, _: np.asfortranarray(x.astype(ml_dtypes.bfloat16)),
    "read_only": lambda x, _: np.frombuffer(x.tobytes(), "f4").reshape(x.shape),
    "bfloat16_big_endian": lambda x, _: x.astype(np.dtype(ml_dtypes.bfloat16).newbyteorder(">")),
    "list_of_rows": lambda x, _: list(x),
    "longlong": lambda x, _: x.astype(np.longlong),
}


@pytest.mark.parametrize("rows", [3, 3000], ids=["unary", "stream"])
@pytest.mark.parametrize("storage", STORAGE)
def test_storage_does_not_change_the_result(pooler, storage, rows, tmp_path):
    x = np.random.default_rng(0).integers(-100, 100, (rows, 1000)).astype(np.float32)
    stored = STORAGE[storage](x, tmp_path)
    y = pooler.adaptive_max_pool1d(stored, 250)
    assert type(y) is np.ndarray
    assert y.dtype == np.asarray(stored).dtype.newbyteorder("=")
    np.testing.assert_array_equal(y.astype(np.float32), x.reshape(rows, 250, 4).max(-1))


@pytest.mark.parametrize("repeats", [1, 2**21], ids=["unary", "stream"])
def test_bool_reads_as_uint8(pooler, repeats):
    y = pooler.adaptive_max_pool1d(np.repeat([False, False, True, False], repeats), 2)
    assert (y.dtype, y.tolist()) == (np.uint8, [0, 1])


def test_a_large_strided_input_is_never_copied_whole(pooler):
    x = np.broadcast_to(np.arange(1000, dtype=">f4"), (50_000, 1000))
    tracemalloc.start()
    try:
        y = pooler.adaptive_avg_pool2d(x, 1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert y.item() == pytest.approx(499.5)
    assert peak < x.nbytes / 10


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (np.ones(4, complex), "complex128"),
        (np.array(["a"]), "U1"),
        (np.array([None]), "object"),
        (np.zeros(4, "V2"), "V2"),
        (np.ones(4, ml_dtypes.float8_e5m2), "float8_e5m2"),
        (np.float32(1), "input"),
    ],
)
def test_an_array_that_cannot_be_pooled_is_a_value_error(pooler, x, cause):
    with pytest.raises(ValueError, match=cause):
        pooler.adaptive_max_pool1d(x, 1)


@pytest.mark.parametrize("dtype", ["u1", ">i4", "i8", "f2", "f8"])
def test_lengths_and_regions_may_have_any_dtype(pooler, dtype):
    x = np.arange(8.0).reshape(2, 1, 2, 2)
    cut = adaptpool.Spec("max", (1, 1), lengths=np.array([1, 2], dtype))
    boxed = adaptpool.Spec("max", 1, regions=np.array([[1, 0, 0, 0, 1]], dtype))
    assert [r.output.ravel().tolist() for r in pooler.pool(x, [cut, boxed])] == [[1, 7], [6]]


def test_one_stride_or_padding_stands_for_every_axis(pooler):
    spec = adaptpool.Spec("max", kernel=(3, 3), stride=2, padding=1)
    (result,) = pooler.pool(np.arange(16).reshape(4, 4), spec)
    assert result.output.tolist() == [[5, 7], [13, 15]]


class OnlyDlpack:
    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def test_a_dlpack_producer_gets_its_own_kind_back_if_its_library_can_make_one(pooler):
    x = np.array([[1, 5, 2, 4]])[:, ::-1]
    assert pooler.adaptive_max_pool1d(OnlyDlpack(x), 2).tolist() == [[4, 5]]
    theirs = array_api_strict.asarray(x)
    results = pooler.adaptive_max_pool1d(theirs, 2, return_indices=True)
    assert [type(result) for result in results] == [type(theirs)] * 2
    assert [np.from_dlpack(result).tolist() for result in results] == [[[4, 5]], [[0, 2]]]


def test_a_dlpack_producer_that_numpy_cannot_read_is_a_value_error(pooler):
    with pytest.raises(ValueError, match="input cannot be read through DLPack"):
        pooler.adaptive_max_pool1d(OnlyDlpack(np.ones(2, ">f4")), 1)


@pytest.mark.parametrize("kind", [list, np.array])
def test_boxes_may_be_a_list_with_an_array_for_each_image(pooler, kind):
    x = np.arange(16).reshape(4, 1, 2, 2)
    images = [[], [[0, 0, 0, 0], [0, 0, 1, 1]], [], [[0, 1, 0, 1]]]
    (result,) = pooler.pool(x, adaptpool.Spec("max", 1, regions=list(map(kind, images))))
    assert result.output.ravel().tolist() == [4, 7, 14]
    (result,) = pooler.pool(x, adaptpool.Spec("max", 1, regions=[kind([])] * 4))
    assert result.output.shape == (0, 1, 1, 1)


def test_any_input_may_give_bfloat16_if_numpy_has_that_type(pooler, monkeypatch):
    x = np.uint8([1, 2])
    for _ in range(2):  # The second call may run a job that was kept.
        y = pooler.adaptive_avg_pool1d(x, 1, output_dtype="bfloat16")
        assert (y.dtype, y.astype(float).tolist()) == (ml_dtypes.bfloat16, [1.5])
    monkeypatch.delitem(sys.modules, "ml_dtypes")
    with pytest.raises(adaptpool.InvalidArgumentError, match="import ml_dtypes"):
        pooler.adaptive_avg_pool1d(x, 1, output_dtype="bfloat16")
