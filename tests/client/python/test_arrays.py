"""An array gives the same result however it is stored, in one message or as a stream."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import adaptpool


def memory_mapped(x, folder):
    np.save(folder / "x.npy", x)
    return np.load(folder / "x.npy", mmap_mode="r")


class MaskedVariable:
    """Reads as a netCDF variable does."""

    def __array__(self, dtype=None, copy=None):
        return np.ma.masked_less([1.0, 2.0], 2)


STORAGE = {
    "fortran": lambda x, _: np.asfortranarray(x),
    "every_other": lambda x, _: np.repeat(x, 2, axis=-1)[..., ::2],
    "reversed": lambda x, _: x[:, ::-1].copy()[:, ::-1],
    "big_endian": lambda x, _: x.astype(">f4"),
    "misaligned": lambda x, _: np.frombuffer(b"x" + x.tobytes(), "f4", offset=1).reshape(x.shape),
    "memory_mapped": memory_mapped,
    "bfloat16_fortran": lambda x, _: np.asfortranarray(x.astype(ml_dtypes.bfloat16)),
    "list_of_rows": lambda x, _: list(x),
    "longlong": lambda x, _: x.astype(np.longlong),
}


@pytest.mark.parametrize("rows", [3, 3000], ids=["unary", "stream"])
@pytest.mark.parametrize("storage", STORAGE)
def test_storage_does_not_change_the_result(client, storage, rows, tmp_path):
    x = np.random.default_rng(0).integers(-100, 100, (rows, 1000)).astype(np.float32)
    stored = STORAGE[storage](x, tmp_path)
    y = client.adaptive_max_pool1d(stored, 250)
    assert type(y) is np.ndarray
    assert y.dtype == np.asarray(stored).dtype.newbyteorder("=")
    np.testing.assert_array_equal(y.astype(np.float32), x.reshape(rows, 250, 4).max(-1))


@pytest.mark.parametrize("repeats", [1, 2**21], ids=["unary", "stream"])
def test_bool_reads_as_uint8(client, repeats):
    y = client.adaptive_max_pool1d(np.repeat([False, False, True, False], repeats), 2)
    assert (y.dtype, y.tolist()) == (np.uint8, [0, 1])


def test_a_large_strided_input_is_never_copied_whole(client):
    x = np.broadcast_to(np.arange(1000, dtype=">f4"), (50_000, 1000))
    tracemalloc.start()
    try:
        y = client.adaptive_avg_pool2d(x, 1)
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
        (np.ma.masked_less([1.0, 2.0], 2), "masked"),
        ([np.ones(2), np.ma.masked_less([1.0, 2.0], 2)], r"input\[1\] is a masked"),
        (([np.ma.masked_less([1.0, 2.0], 2)],), r"input\[0\]\[0\] is a masked"),
        ([1.0, np.ma.masked], "masked"),
        (MaskedVariable(), "masked"),
        ([MaskedVariable()], "masked"),
        (np.float32(1), "input"),
    ],
)
def test_an_array_that_cannot_be_pooled_is_a_value_error(client, x, cause):
    with pytest.raises(ValueError, match=cause):
        client.adaptive_max_pool1d(x, 1)


@pytest.mark.parametrize("dtype", ["u1", ">i4", "i8", "f2", "f8"])
def test_lengths_and_regions_may_have_any_dtype(client, dtype):
    x = np.arange(8.0).reshape(2, 1, 2, 2)
    cut = adaptpool.Spec("max", (1, 1), lengths=np.array([1, 2], dtype))
    boxed = adaptpool.Spec("max", 1, regions=np.array([[1, 0, 0, 0, 1]], dtype))
    assert [r.output.ravel().tolist() for r in client.pool(x, [cut, boxed])] == [[1, 7], [6]]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"reduction": "sum"}, r"specs\[0\].reduction is 'sum'"),
        ({"output_size": -1}, "output_size is -1"),
        ({"output_size": 1.5}, "output_size is 1.5"),
        ({"output_size": 2**63}, "output_size"),
        ({"axis": 2**31}, "axis"),
        ({"index_dtype": "int8"}, "index_dtype"),
        ({"axis": 1, "channels_last": True}, "both axis and channels_last"),
        ({"lengths": [1, 1.5]}, r"lengths\[1\] is 1.5"),
        ({"lengths": [1, np.nan]}, r"lengths\[1\] is nan"),
        ({"lengths": [1, 1e30]}, r"lengths\[1\]"),
        ({"lengths": np.ones((2, 1))}, r"lengths has shape \(2, 1\)"),
    ],
)
def test_a_spec_that_the_wire_cannot_carry_fails_alone(client, fields, cause):
    x = np.ones((2, 3, 4))
    bad = adaptpool.Spec(**{"reduction": "max", "output_size": 1} | fields)
    error, (result,) = client.pool_batch(
        [adaptpool.Request(x, bad), adaptpool.Request(x, adaptpool.Spec("max", 1))]
    )
    with pytest.raises(ValueError, match=cause):
        raise error
    assert result.output.shape == (2, 3, 1)


def test_one_stride_or_padding_stands_for_every_axis(client):
    spec = adaptpool.Spec("max", kernel=(3, 3), stride=2, padding=1)
    (result,) = client.pool(np.arange(16).reshape(4, 4), spec)
    assert result.output.tolist() == [[5, 7], [13, 15]]
