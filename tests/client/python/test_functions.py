"""What the package's functions have in common, and the fixed pools."""

import inspect
import pickle

import numpy as np
import pytest

import adaptpool
from adaptpool import InvalidArgumentError

NAMES = [name for name in adaptpool.__all__ if "_pool" in name or name == "pyramid"]
X = np.arange(1.0, 6)


@pytest.mark.parametrize("name", NAMES)
def test_each_function_describes_itself_and_can_be_pickled(pooler, name):
    function = getattr(pooler, name)
    parameters = inspect.signature(function).parameters
    assert {"input", "ignore", "timeout"} < parameters.keys()
    assert all(
        each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL) for each in parameters.values()
    )
    assert function.__name__ == name
    assert "Dask" in function.__doc__
    assert pickle.loads(pickle.dumps(function)).__doc__ == function.__doc__


def test_an_argument_that_a_function_lacks_is_named(pooler):
    with pytest.raises(TypeError, match=r"max_pool1d\(\) has no argument 'lengths'"):
        pooler.max_pool1d(X, 2, lengths=[1])
    with pytest.raises(TypeError, match=r"missing .* 'kernel_size'"):
        pooler.avg_pool1d(X)
    with pytest.raises(InvalidArgumentError, match=r"kernel_size is \(2, 2\), but a 1d pool"):
        pooler.avg_pool1d(X, (2, 2))


def test_an_address_is_not_a_client(server):
    with pytest.raises(InvalidArgumentError, match=r"must be an adaptpool\.Client"):
        adaptpool.max_pool1d(X, 2, client=server.address)


def test_the_fixed_pools_have_pytorchs_arguments_and_defaults(pooler):
    assert pooler.max_pool1d(X, 2).tolist() == [2, 4]
    y, i = pooler.max_pool1d(X, 2, 2, 1, 2, True, True)
    assert (y.tolist(), i.tolist()) == ([2, 4, 4], [1, 3, 3])
    assert pooler.avg_pool1d(X, 2, None, 1).tolist() == [0.5, 2.5, 4.5]
    assert pooler.avg_pool1d(X, 2, None, 1, False, False).tolist() == [1, 2.5, 4.5]
    assert pooler.avg_pool1d(input=X, kernel_size=2, ceil_mode=True).tolist() == [1.5, 3.5, 5]
    volume = np.ones((4, 6, 8, 3))
    assert pooler.avg_pool2d(volume, (2, 3), stride=1).shape == (4, 6, 7, 1)
    assert pooler.max_pool3d(volume, 2, channels_last=True).shape == (2, 3, 4, 3)


def test_a_mean_may_be_rounded_to_the_inputs_dtype_or_have_another_divisor(pooler):
    image = np.uint8([[1, 2, 255, 255], [2, 2, 255, 254]])
    for dtype in (image.dtype, np.uint8, "uint8"):
        means = pooler.avg_pool2d(image, 2, output_dtype=dtype)
        assert (means.tolist(), means.dtype) == ([[2, 255]], np.uint8)
    assert pooler.avg_pool2d(image, 2, divisor_override=2).tolist() == [[3.5, 509.5]]
    with pytest.raises(InvalidArgumentError, match="divisor_override is 0"):
        pooler.avg_pool2d(image, 2, divisor_override=0)


def test_a_masked_array_takes_weights_and_area_windows(pooler):
    x = np.ma.masked_equal([99.0, 3, 6, 12, 5], 99)
    means = pooler.adaptive_avg_pool1d(x, 2, windows="area", weights=[1, 1, 2, 3, 0])
    np.testing.assert_allclose(means, [4.5, 10.5])
    assert pooler.avg_pool1d(x, 2, weights=[1, 0, 1, 1, 1]).tolist() == [None, 9]


def test_indices_may_have_32_bits(pooler):
    options = {"return_indices": True, "index_dtype": "int32"}
    for _, indices in (
        pooler.adaptive_max_pool1d(X, 1, **options),
        pooler.max_pool1d(X, 5, **options),
        pooler.segment_pool(X, "max", offsets=[0, 5], **options),
        adaptpool.nn.AdaptiveMaxPool1d(1, **options)(X),
    ):
        assert (indices.tolist(), indices.dtype) == ([4], np.int32)
