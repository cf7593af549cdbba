"""The conformance cases as NumPy arrays. README.md gives their format."""

import functools
import json
import math
from pathlib import Path

import ml_dtypes
import numpy as np

POOL = json.loads(Path(__file__).with_name("pool.json").read_text())
EXPLAIN = json.loads(Path(__file__).with_name("explain.json").read_text())


@functools.cache
def ramp_of(dtype, count, start, step, modulus):
    return ((start + np.arange(count) * step) % modulus).astype(dtype)


def array(tensor):
    name = tensor["dtype"]
    dtype = np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)
    if ramp := tensor.get("ramp"):
        flat = ramp_of(dtype, math.prod(tensor["shape"]), **ramp)
    elif name.endswith("float16"):
        flat = np.array(tensor["values"], np.uint16).view(dtype)
    else:
        flat = np.array(list(map(float if dtype.kind == "f" else int, tensor["values"])), dtype)
    return flat.reshape(tensor["shape"])


def assert_matches(actual, tensor, tolerance=None):
    expected = array(tensor)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if tolerance:
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
    else:
        np.testing.assert_array_equal(actual, expected)
