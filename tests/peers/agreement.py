"""What it means for a result to agree with a peer's."""

import ml_dtypes
import numpy as np

from tests.peers.random_tensors import FLOATS


def assert_same_extremes(result, spec, values, indices):
    output = result.output
    assert (output.dtype, output.shape) == (values.dtype, values.shape)
    if values.dtype in FLOATS:
        output, values = output.astype(np.float64), values.astype(np.float64)
    np.testing.assert_array_equal(output, values)
    if not spec.return_indices:
        assert result.indices is None
        return
    np.testing.assert_array_equal(result.indices, indices.astype(spec.index_dtype), strict=True)
    zeros = values == 0
    np.testing.assert_array_equal(np.signbit(output[zeros]), np.signbit(values[zeros]))


def assert_within_avg_bound(output, input_dtype, mean, mean_of_abs):
    """The bound of docs/results.md, around the float64 `mean`."""
    if input_dtype in FLOATS:
        dtype = input_dtype
    else:
        dtype = np.dtype(np.float32 if input_dtype.itemsize <= 2 else np.float64)
    assert (output.dtype, output.shape) == (dtype, mean.shape)

    output, finite = output.astype(np.float64), np.isfinite(mean)
    np.testing.assert_array_equal(output[~finite], mean[~finite])
    output, mean, mean_of_abs = output[finite], mean[finite], mean_of_abs[finite]

    info = ml_dtypes.finfo(dtype)
    eps = 2.0**-52 if dtype == np.float64 else 2.0**-23
    bound = 32 * eps * mean_of_abs + float(info.smallest_subnormal)
    if dtype.itemsize == 2:
        bound += np.abs(mean) * float(info.eps) / 2
    excess = np.abs(output - mean) / bound
    assert np.all(excess <= 1), f"an error is {excess.max():.3g} times the bound"
