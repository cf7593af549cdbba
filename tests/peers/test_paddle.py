"""1-D adaptive pools, through the server, against Paddle."""

import numpy as np
import paddle
import pytest

from adaptpool import Spec
from tests.peers.agreement import assert_same_extremes, assert_within_avg_bound
from tests.peers.random_tensors import length, seeded, values


def paddle_max(x, size):
    layer = paddle.nn.AdaptiveMaxPool1D(size, return_mask=True)
    return [y.numpy() for y in layer(paddle.to_tensor(x))]


def paddle_avg(x, size):
    return paddle.nn.AdaptiveAvgPool1D(size)(paddle.to_tensor(x)).numpy()


def cases(*key, dtype):
    rng = seeded(*key, dtype)
    for _ in range(500):
        shape = [length(rng, most) for most in (3, 20, 700)]
        yield values(rng, shape, np.dtype(dtype), finite=True), length(rng, 2 * shape[-1])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_max_and_its_int32_indices_equal_paddle_on_finite_data(client, dtype):
    for x, size in cases("paddle max", dtype=dtype):
        spec = Spec("max", size, return_indices=True, index_dtype="int32")
        output, indices = paddle_max(x, size)
        assert indices.dtype == np.int32
        assert_same_extremes(client.pool(x, spec)[0], spec, output, indices)


def test_avg_is_within_its_bound_of_paddle_in_float64(client):
    for x, size in cases("paddle avg", dtype="float32"):
        wide = x.astype(np.float64)
        output = client.adaptive_avg_pool1d(x, size)
        assert_within_avg_bound(
            output, x.dtype, paddle_avg(wide, size), paddle_avg(np.abs(wide), size)
        )


LOWEST_FLOAT32 = float(np.finfo(np.float32).min)


@pytest.mark.parametrize(
    ("window", "ours", "paddles"),
    [
        pytest.param([1, np.nan, 3, np.nan, 2], [np.nan, 3], [3, 2], id="NaN"),
        pytest.param([np.nan, np.nan], [np.nan, 1], [LOWEST_FLOAT32, -1], id="only NaN"),
        pytest.param([-np.inf, -np.inf], [-np.inf, 0], [LOWEST_FLOAT32, -1], id="only -inf"),
        pytest.param([-1e300, -1e299], [-1e299, 1], [LOWEST_FLOAT32, -1], id="below float32"),
    ],
)
def test_paddle_skips_what_is_not_above_the_lowest_float32(client, window, ours, paddles):
    x = np.array([[window]])
    result = client.adaptive_max_pool1d(x, 1, return_indices=True)
    np.testing.assert_array_equal([y.item() for y in result], ours)
    assert [y.item() for y in paddle_max(x, 1)] == paddles


def test_a_paddle_tensor_gives_paddle_tensors(client):
    x = paddle.to_tensor([[[1.0, 5, 2, 4, 3]]])
    results = client.adaptive_max_pool1d(x, 3, return_indices=True)
    assert all(isinstance(y, paddle.Tensor) for y in results)
    assert [y.flatten().tolist() for y in results] == [[5, 5, 4], [1, 1, 3]]


def test_the_guide_prints_what_it_shows(follow):
    follow("paddle.md#The layer that you have")


@pytest.mark.parametrize("exclusive", [True, False])
def test_exclusive_is_the_opposite_of_count_include_pad(client, exclusive):
    x = np.array([[[2, 4, 6, 8]]], np.float32)
    theirs = paddle.nn.functional.avg_pool1d(paddle.to_tensor(x), 2, 2, 1, exclusive=exclusive)
    ours = client.avg_pool1d(x, 2, 2, 1, count_include_pad=not exclusive)
    np.testing.assert_array_equal(ours, theirs.numpy())
