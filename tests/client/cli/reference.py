"""Pooling in plain NumPy, from the definitions, for the command's results to be held to."""

import io
import itertools

import numpy as np


def adaptive_windows(length, size):
    size = length if size is None else size
    return [(i * length // size, -(-(i + 1) * length // size)) for i in range(size)]


def fixed_windows(length, kernel, stride, padding):
    starts = range(-padding, length + padding - kernel + 1, stride)
    return [(max(start, 0), min(start + kernel, length)) for start in starts]


def pool_windows(x, op, windows):
    """Values and indices for the last len(windows) axes of x. Means are float64."""
    outer, plane = x.shape[: -len(windows)], x.shape[-len(windows) :]
    positions = np.arange(np.prod(plane)).reshape(plane)
    shape = outer + tuple(len(axis) for axis in windows)
    values = np.empty(shape, np.float64 if op == "avg" else x.dtype.newbyteorder("="))
    indices = np.zeros(shape, np.int64)
    for cell in itertools.product(*(range(len(axis)) for axis in windows)):
        box = tuple(slice(*axis[i]) for axis, i in zip(windows, cell, strict=True))
        cells = x[(..., *box)].reshape((*outer, positions[box].size))
        if op == "avg":
            values[(..., *cell)] = cells.mean(-1, dtype=np.float64)
        else:
            values[(..., *cell)] = getattr(cells, op)(-1)
            indices[(..., *cell)] = positions[box].ravel()[getattr(cells, "arg" + op)(-1)]
    return values, indices


def adaptive(x, op, *size):
    lengths = x.shape[-len(size) :]
    return pool_windows(x, op, [adaptive_windows(*p) for p in zip(lengths, size, strict=True)])


def max_pool(x, *size):
    return adaptive(x, "max", *size)[0]


def random(*shape, dtype=np.float32, seed=0):
    """Whole numbers from 0 to 99, so that every dtype holds them and ties are common."""
    return np.random.default_rng(seed).integers(0, 100, shape, np.uint8).astype(dtype)


def saved(save, *args, **kwargs):
    """The bytes that a function such as np.save writes."""
    file = io.BytesIO()
    save(file, *args, **kwargs)
    return file.getvalue()


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def assert_mean(actual, expected, dtype=np.float32):
    assert (actual.dtype, actual.shape) == (dtype, expected.shape)
    np.testing.assert_allclose(actual, expected, rtol=32 * np.finfo(dtype).eps)
