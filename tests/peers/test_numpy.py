"""Masks, no-data values and sums, through the server, against NumPy."""

import dataclasses
import math

import numpy as np
import pytest

from adaptpool import Spec
from tests.peers.numpy_pools import assert_equals_numpy
from tests.peers.random_tensors import (
    DTYPES,
    FLOATS,
    index_options,
    kept_axes,
    length,
    pick,
    seeded,
    values,
)

every_reduction = pytest.mark.parametrize(
    ("dtype", "reduction"), [(d, r) for d in DTYPES for r in ("max", "min", "avg", "sum")], ids=str
)
LONGEST_AXIS = {1: 400, 2: 30, 3: 9}


def random_windows(rng, reduction, pooled):
    if rng.random() < 0.5:
        return {"output_size": [pick(rng, [1, length(rng, 8), length(rng, n + 2)]) for n in pooled]}
    dilation = [pick(rng, [1, 1, length(rng, 4)]) for _ in pooled]
    kernel = [length(rng, min(9, math.ceil(n / d))) for n, d in zip(pooled, dilation, strict=True)]
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
    return {
        "kernel": kernel,
        "stride": [pick(rng, [k, length(rng, k + 2)]) for k in kernel],
        "padding": [int(rng.integers(span // 2, endpoint=True)) for span in spans],
        "dilation": dilation,
        "ceil_mode": pick(rng, [False, True]),
        "count_padding": reduction == "avg" and pick(rng, [False, True]),
    }


def some_cells(rng, shape):
    """Scattered ones, or a run as padding makes."""
    share = pick(rng, [0.01, 0.3, 0.9, rng.random()])
    if rng.random() < 0.7:
        return rng.random(shape) < share
    run = np.arange(math.prod(shape)) < share * math.prod(shape)
    return np.roll(run, rng.integers(run.size)).reshape(shape)


def leave_out(rng, x, outer, pooled, ways):
    """The keywords of a Spec for these ways to leave cells out. Writes no-data values into `x`."""
    options = {}
    if "mask" in ways:
        shape = pick(rng, [pooled, outer[:1] + pooled, x.shape])
        kept = ~some_cells(rng, shape)
        options["mask"] = pick(rng, [kept, kept * np.uint8(128), kept * np.int64(-(2**40))])
    if "ignore" in ways:
        if x.dtype in FLOATS:
            ignore = pick(rng, [math.nan, math.nan, -9999.9, 0.0, -math.inf])
        else:
            ignore = pick(rng, [0, 1, np.iinfo(x.dtype).min, min(np.iinfo(x.dtype).max, 2**53)])
        x[some_cells(rng, x.shape)] = ignore
        options["ignore"] = ignore
    return options


def check(client, x, spec):
    if spec.reduction == "sum" and spec.output_size:
        spec = dataclasses.replace(spec, windows="overlap")
    assert_equals_numpy(x, spec, *client.pool(x, spec))


@every_reduction
@pytest.mark.parametrize("ways", ["mask", "ignore", "mask and ignore", "neither"])
def test_pools_equal_numpy(client, dtype, reduction, ways):
    rng = seeded("numpy", dtype.name, reduction, ways)
    for count in [1, 2, 3] * 4:
        (outer, inner) = kept_axes(rng)
        pooled = [length(rng, LONGEST_AXIS[count]) for _ in range(count)]
        x = values(rng, outer + pooled + inner, dtype)
        options = random_windows(rng, reduction, pooled) | index_options(rng, reduction)
        options |= leave_out(rng, x, outer, pooled, ways)
        check(client, x, Spec(reduction, axis=len(outer), **options))


@every_reduction
def test_items_of_several_blocks_equal_numpy(client, dtype, reduction):
    rng = seeded("numpy blocks", dtype.name, reduction)
    # Blocks hold 2 MiB, and above 4 MiB the client streams.
    inner = pick(rng, [[], [], [3], [length(rng, 300)]])
    cells = rng.uniform(2.1, 5) * 2**20 / dtype.itemsize / math.prod(inner)
    pooled = [math.ceil(cells**share) for share in rng.dirichlet([3] * pick(rng, [1, 2, 3]))]
    x = values(rng, [1, *pooled, *inner], dtype)
    options = leave_out(rng, x, [1], pooled, pick(rng, ["mask", "ignore", "mask and ignore"]))
    sizes = [length(rng, max(1, n // 8)) for n in pooled]
    check(client, x, Spec(reduction, sizes, axis=1, **options, **index_options(rng, reduction)))


@pytest.mark.filterwarnings("ignore:All-NaN", "ignore:Mean of empty")
@pytest.mark.parametrize(
    ("reduction", "function"), [("max", np.nanmax), ("min", np.nanmin), ("avg", np.nanmean)]
)
def test_ignoring_nan_equals_the_nan_functions(client, reduction, function):
    rng = seeded("nan")
    x = rng.random((200, 300))
    x[rng.random(x.shape) < 0.01] = x[15:45, 15:45] = np.nan
    expected = function(x.reshape(10, 20, 15, 20), (1, 3))
    assert np.isnan(expected).sum() == 1
    (result,) = client.pool(x, Spec(reduction, (10, 15), ignore=math.nan))
    np.testing.assert_allclose(result.output, expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("reduction", "method"), [("max", "max"), ("min", "min"), ("avg", "mean"), ("sum", "sum")]
)
def test_a_masked_array_gives_what_its_own_method_does(client, reduction, method):
    rng = seeded("masked array")
    x = np.ma.masked_less(rng.integers(-90, 10, (6, 80), np.int32), 0)
    expected = getattr(x.reshape(6, 10, 8), method)(-1)
    assert 0 < expected.count() < expected.size
    (result,) = client.pool(x, Spec(reduction, 10))
    np.testing.assert_array_equal(result.output.mask, expected.mask)
    np.testing.assert_allclose(
        result.output.compressed(), expected.compressed(), rtol=1e-14, strict=True
    )
