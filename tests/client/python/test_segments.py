import asyncio

import dask.array as da
import numpy as np
import pytest

import adaptpool
from adaptpool import InvalidArgumentError

X = np.array([1.0, 5, 2, 3, 9, 4])


@pytest.mark.parametrize("x", [X, da.from_array(X, 4)], ids=["in_memory", "chunked"])
def test_segments_are_given_by_offsets_or_by_spans(pooler, x):
    y, i = pooler.segment_pool(x, "max", offsets=np.int32([0, 4, 4, 6]), return_indices=True)
    assert type(y) is type(x)
    assert (np.asarray(y).tolist(), np.asarray(i).tolist()) == ([5, 0, 9], [1, -1, 4])
    means = pooler.segment_pool(x, "avg", spans=[(3, 6), (0, 2), (1, 4)])
    np.testing.assert_allclose(means, [16 / 3, 3, 10 / 3])
    assert pooler.segment_pool(x, "avg", offsets=[0]).shape == (0,)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize(("reduction", "ufunc"), [("sum", np.add), ("min", np.minimum)])
def test_any_axis_equals_numpys_reduceat(pooler, axis, reduction, ufunc):
    x = np.random.default_rng(0).integers(-99, 99, (7, 7, 7))
    actual = pooler.segment_pool(x, reduction, offsets=[1, 2, 5, 7], axis=axis)
    np.testing.assert_array_equal(actual, ufunc.reduceat(x, [1, 2, 5], axis))


def test_a_mask_leaves_tokens_out_and_the_counts_tell_how_many_are_left(pooler):
    options = {"offsets": [0, 3, 6], "mask": [1, 0, 1, 0, 0, 1], "return_counts": True}
    for _ in range(2):
        y, counts = pooler.segment_pool(X[:, None], "avg", **options)
        assert (y.tolist(), counts.tolist()) == ([[1.5], [4]], [[2], [1]])


def test_spans_that_are_no_list_are_named(pooler):
    with pytest.raises(InvalidArgumentError, match="spans is 3"):
        pooler.pool(X, adaptpool.Spec("avg", spans=3))


def test_offsets_and_weights_that_change_between_calls_are_read_again(pooler):
    for kind in list, np.array:
        offsets, weights = kind([0, 2, 6]), kind([1] * 6)
        assert pooler.segment_pool(X, "sum", offsets=offsets, weights=weights).tolist() == [6, 18]
        offsets[1], weights[5] = 3, 2
        assert pooler.segment_pool(X, "sum", offsets=offsets, weights=weights).tolist() == [8, 20]


def test_the_asyncio_client_has_it_too(server):
    call = adaptpool.AsyncClient(server.address).segment_pool(X, "sum", offsets=[0, 2, 6])
    assert asyncio.run(call).tolist() == [6, 18]


@pytest.mark.parametrize(
    ("segments", "message"),
    [
        ({"offsets": [0, 4, 3]}, r"offsets\[2\] is 3, but must be at least 4"),
        ({"offsets": np.uint8([2, 1])}, r"offsets\[1\] is 1"),
        ({"offsets": [0, 4, 7]}, r"offsets\[2\] is 7, but the axis's length is 6"),
        ({"offsets": [7]}, r"offsets\[0\] is 7"),
        ({"offsets": [-1, 4]}, r"offsets\[0\] is -1, but must be at least 0"),
        ({"offsets": [0.0, 2.5]}, r"offsets is float64 \[2\], but K segments need K \+ 1 integers"),
        ({"offsets": []}, "K segments need"),
        ({"offsets": [[0, 2]]}, r"offsets is int64 \[1, 2\]"),
        ({"spans": [(0, 1), (3, 2)]}, r"\[1\] is \(3, 2\)"),
        # NumPy 1.23 makes an array of objects from a ragged list.
        ({"offsets": [[0], [1, 2]]}, "offsets (is malformed|has dtype object)"),
        ({"offsets": [0, 1], "weights": [[0], [1, 2]]}, "weights (is malformed|has dtype object)"),
        ({}, "either offsets or spans"),
        ({"offsets": [0, 1], "spans": [(0, 1)]}, "either offsets or spans"),
    ],
)
def test_wrong_segments_are_named(pooler, segments, message):
    with pytest.raises(InvalidArgumentError, match=message):
        pooler.segment_pool(X, "max", **segments)
