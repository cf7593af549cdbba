"""The demo's sample, and a plain check of its pooled form."""

import itertools

import numpy as np

from tests.support.server_process import ROOT

SAMPLE = sorted((ROOT / "samples").glob("*.npy"))
POOL_MAX = ["pool", "--op", "max2d", "--size", "7", "--indices"]
POOL_AVG = ["pool", "--op", "avg2d", "--size", "7"]


def windows(x):
    """Each cell of the 7x7 output, its window's values, and their positions in the plane."""
    height, width = x.shape[-2:]
    positions = np.arange(height * width).reshape(height, width)
    for i, j in itertools.product(range(7), repeat=2):
        rows = slice(i * height // 7, -(-(i + 1) * height // 7))
        columns = slice(j * width // 7, -(-(j + 1) * width // 7))
        cells = positions[rows, columns].ravel()
        yield (..., i, j), x.reshape(*x.shape[:-2], -1)[..., cells], cells


def assert_holds_sample_max(folder):
    assert len(SAMPLE) == 3
    for path in SAMPLE:
        output, indices = np.load(folder / path.name), np.load(folder / f"{path.stem}.indices.npy")
        assert output.shape == indices.shape == (1, 512, 7, 7)
        for cell, values, positions in windows(np.load(path)):
            np.testing.assert_array_equal(output[cell], values.max(-1), strict=True)
            np.testing.assert_array_equal(indices[cell], positions[values.argmax(-1)])


def assert_holds_sample_avg(folder):
    assert len(SAMPLE) == 3
    for path in SAMPLE:
        output = np.load(folder / path.name)
        assert (output.dtype, output.shape) == (np.float16, (1, 512, 7, 7))
        for cell, values, _ in windows(np.load(path).astype(np.float64)):
            # The bound of docs/results.md, for float16 values that are not negative.
            bound = {"rtol": 32 * 2.0**-23 + 2.0**-11, "atol": 2.0**-24}
            np.testing.assert_allclose(output[cell].astype(np.float64), values.mean(-1), **bound)
