"""Adaptive pools, fixed pools and lengths, through the server, against PyTorch."""

import math

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from adaptpool import Spec
from tests.peers.pytorch_pools import assert_equals_pytorch
from tests.peers.random_tensors import (
    DTYPES,
    index_options,
    kept_axes,
    length,
    pick,
    seeded,
    values,
)
from tests.support.server_process import ROOT

# 108 combinations, so 50 cases each make 5,400 and 12 make 1,296.
every_operator = pytest.mark.parametrize(
    ("dtype", "reduction", "count"),
    [(d, r, n) for d in DTYPES for r in ("max", "min", "avg") for n in (1, 2, 3)],
    ids=str,
)
LONGEST_AXIS = {1: 700, 2: 45, 3: 14}


def pooled_axes(rng, count):
    return [length(rng, LONGEST_AXIS[count]) for _ in range(count)]


def output_sizes(rng, pooled):
    return [
        pick(rng, [1, None, length(rng, n), length(rng, n), length(rng, 8), length(rng, 2 * n + 3)])
        for n in pooled
    ]


def axis_options(rng, outer, count, inner):
    """One of the ways to name the pooled axes."""
    ways = [{"axis": len(outer)}, {"axis": -count - len(inner)}]
    if len(inner) <= 1:
        ways.append({"channels_last": len(inner) == 1})
    return pick(rng, ways)


def check(client, x, *specs):
    for spec, result in zip(specs, client.pool(x, specs), strict=True):
        assert_equals_pytorch(x, spec, result)


@every_operator
def test_adaptive_pools_equal_pytorch(client, dtype, reduction, count):
    rng = seeded("adaptive", dtype.name, reduction, count)
    for _ in range(50):
        (outer, inner), pooled = kept_axes(rng), pooled_axes(rng, count)
        options = axis_options(rng, outer, count, inner) | index_options(rng, reduction)
        x = values(rng, outer + pooled + inner, dtype)
        check(client, x, Spec(reduction, output_sizes(rng, pooled), **options))


@every_operator
def test_items_of_several_blocks_equal_pytorch(client, dtype, reduction, count):
    rng = seeded("blocks", dtype.name, reduction, count)
    # Blocks hold 2 MiB, and above 4 MiB the client streams.
    for mebibytes in (rng.uniform(2.1, 4), rng.uniform(4.1, 7)):
        inner = pick(rng, [[], [], [3], [length(rng, 300)]])
        cells = mebibytes * 2**20 / dtype.itemsize / math.prod(inner)
        pooled = [math.ceil(cells**share) for share in rng.dirichlet([1.5] * count)]
        x = values(rng, [1, *pooled, *inner], dtype)
        few = [length(rng, 7) for _ in pooled]
        many = [length(rng, n) for n in pooled]
        specs = [Spec(reduction, s, axis=1, **index_options(rng, reduction)) for s in (few, many)]
        check(client, x, *specs)


@every_operator
def test_fixed_pools_equal_pytorch(client, dtype, reduction, count):
    rng = seeded("fixed", dtype.name, reduction, count)
    for _ in range(12):
        (outer, inner), pooled = kept_axes(rng), pooled_axes(rng, count)
        kernel = [pick(rng, [2, 3, length(rng, n + 2)]) for n in pooled]
        if reduction == "avg" and count == 3:
            # avg_pool3d alone refuses a kernel that fits only with its padding.
            kernel = [min(k, n) for k, n in zip(kernel, pooled, strict=True)]
        padding = [
            int(rng.integers(max(0, k - n + 1) // 2, k // 2, endpoint=True))
            for k, n in zip(kernel, pooled, strict=True)
        ]
        spec = Spec(
            reduction,
            kernel=kernel,
            stride=pick(rng, [(), [2] * count, [length(rng, k + 2) for k in kernel]]),
            padding=padding,
            count_padding=reduction == "avg" and pick(rng, [False, True]),
            **axis_options(rng, outer, count, inner),
            **index_options(rng, reduction),
        )
        check(client, values(rng, outer + pooled + inner, dtype), spec)


@every_operator
def test_ceil_mode_and_dilation_equal_pytorch(client, dtype, reduction, count):
    rng = seeded("ceil_mode", dtype.name, reduction, count)
    for _ in range(12):
        (outer, inner), pooled = kept_axes(rng), pooled_axes(rng, count)
        # PyTorch has no dilated avg. A step longer than the axis could miss all of its cells.
        dilated = reduction != "avg" and rng.random() < 0.7
        dilation = [length(rng, min(n, 6)) if dilated else 1 for n in pooled]
        most = [math.ceil(n / step) for n, step in zip(pooled, dilation, strict=True)]
        kernel = [min(k, pick(rng, [2, 3, length(rng, k)])) for k in most]
        spec = Spec(
            reduction,
            kernel=kernel,
            stride=pick(rng, [(), [2] * count, [length(rng, k + 2) for k in kernel]]),
            padding=[int(rng.integers(k // 2, endpoint=True)) for k in kernel],
            count_padding=reduction == "avg" and pick(rng, [False, True]),
            ceil_mode=not dilated or pick(rng, [False, True]),
            dilation=dilation,
            **axis_options(rng, outer, count, inner),
            **index_options(rng, reduction),
        )
        check(client, values(rng, outer + pooled + inner, dtype), spec)


@every_operator
def test_lengths_equal_pytorch_on_each_cut_item(client, dtype, reduction, count):
    rng = seeded("lengths", dtype.name, reduction, count)
    for _ in range(12):
        (outer, inner), pooled = kept_axes(rng), pooled_axes(rng, count)
        outer = [length(rng, 6), *outer[1:]]
        x = values(rng, outer + pooled + inner, dtype)
        lengths = rng.integers(1, pooled[0], outer[0], endpoint=True)
        for item, valid in zip(np.moveaxis(x, len(outer), 1), lengths, strict=True):
            item[valid:] = np.iinfo(dtype).max if dtype.kind in "iu" else np.nan
        sizes = output_sizes(rng, pooled)
        sizes[0] = sizes[0] or 1
        options = axis_options(rng, outer, count, inner) | index_options(rng, reduction)
        check(client, x, Spec(reduction, sizes, lengths=lengths, **options))


@pytest.mark.parametrize("photograph", ["astronaut", "chelsea", "coffee"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_sample_equals_pytorch(client, photograph, dtype):
    x = np.load(ROOT / "samples" / f"{photograph}.npy").astype(dtype)
    check(client, x, Spec("max", (7, 7), return_indices=True), Spec("avg", (7, 7)))


def test_a_long_float32_mean_is_right_where_pytorch_drifts(client):
    x = np.ones((1, 40_000_000), np.float32)
    assert client.adaptive_avg_pool1d(x, 2).tolist() == [[1, 1]]
    assert F.adaptive_avg_pool1d(torch.from_numpy(x), 2).max() < 0.9


def test_a_bfloat16_volume_mean_is_right_where_pytorch_stalls(client):
    shape = (1, 32, 32, 32)
    assert np.all(client.adaptive_avg_pool3d(np.ones(shape, ml_dtypes.bfloat16), 2) == 1)
    assert F.adaptive_avg_pool3d(torch.ones(shape, dtype=torch.bfloat16), 2).max() < 0.1


def test_a_window_of_minus_inf_keeps_its_index_where_channels_last_pytorch_loses_it(client):
    x = torch.full((1, 4, 2, 2, 1), -torch.inf)
    spec = Spec("max", kernel=(2, 2, 2), channels_last=True, return_indices=True)
    assert client.pool(x, spec)[0].indices.flatten().tolist() == [0, 8]
    assert F.max_pool3d(x.movedim(-1, 1), 2, return_indices=True)[1].flatten().tolist() == [0, 0]


def test_a_dilated_window_that_misses_every_cell_is_empty_where_pytorch_gives_minus_inf(client):
    x = torch.ones(1, 1)
    (result,) = client.pool(x, Spec("max", kernel=2, padding=1, dilation=2, return_indices=True))
    assert (result.output.item(), result.indices.item()) == (0, -1)
    values, indices = F.max_pool1d(x, 2, padding=1, dilation=2, return_indices=True)
    assert (values.item(), indices.item()) == (-math.inf, 1)
