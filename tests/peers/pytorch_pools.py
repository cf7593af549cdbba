"""Holds a result to PyTorch's, also for the dtypes, layouts and reductions that PyTorch lacks."""

import math

import numpy as np
import torch
import torch.nn.functional as F

from tests.peers.agreement import assert_same_extremes, assert_within_avg_bound
from tests.peers.random_tensors import FLOATS


def to_torch(x):
    """The same floats, or for integers their ranks, which keep all 64 bits' order. Returns the
    tensor and the function that takes such a tensor back to an array of x's dtype."""
    if x.dtype in FLOATS:
        tensor = torch.from_numpy(x.astype(np.float64)).to(getattr(torch, x.dtype.name))
        return tensor, lambda y: y.double().numpy().astype(x.dtype)
    levels, ranks = np.unique(x, return_inverse=True)
    return torch.from_numpy(ranks.reshape(x.shape)).double(), lambda y: levels[y.long().numpy()]


def pool_axes(pool, x, first, count):
    """Applies `pool`, which takes [N, C, pooled...] and returns a tuple, to any run of axes."""
    outer, pooled, inner = x.shape[:first], x.shape[first : first + count], x.shape[first + count :]
    planes = x.reshape(math.prod(outer), *pooled, math.prod(inner)).movedim(-1, 1)
    return [y.movedim(1, -1).reshape(*outer, *y.shape[2:], *inner) for y in pool(planes)]


def operator_for(spec, count):
    """The PyTorch call for a spec, with min left to the caller."""
    if spec.kernel:
        window = (spec.kernel, spec.stride or spec.kernel, spec.padding or 0)
        if spec.reduction == "avg":
            avg = getattr(F, f"avg_pool{count}d")
            return lambda x: (avg(x, *window, spec.ceil_mode, spec.count_padding),)
        window += (spec.dilation or 1, spec.ceil_mode)
        # On channels-last strides, max_pool3d gives a window of -inf an index outside it.
        return lambda x: getattr(F, f"max_pool{count}d")(
            x.clone(memory_format=torch.contiguous_format), *window, return_indices=True
        )

    def adaptive(x):
        size = [o or n for o, n in zip(spec.output_size, x.shape[2:], strict=True)]
        if spec.reduction == "avg":
            return (getattr(F, f"adaptive_avg_pool{count}d")(x, size),)
        return getattr(F, f"adaptive_max_pool{count}d")(x, size, return_indices=True)

    return adaptive


def on_cut_items(pool, x, first, count, lengths):
    if lengths is None:
        return pool_axes(pool, x, first, count)
    items = [
        pool_axes(pool, x[i : i + 1].narrow(first, 0, int(length)), first, count)
        for i, length in enumerate(lengths)
    ]
    return [torch.cat(parts) for parts in zip(*items, strict=True)]


def accurate_mean(avg, x):
    """PyTorch keeps one running sum, which misses the bound on long float64 windows. So the top 26
    bits of the values, whose sums are exact, are pooled apart from the rest."""
    finite = x.nan_to_num(0, 0, 0)
    unit = 2.0 ** (math.frexp(finite.abs().max())[1] - 26)
    low = finite - (finite / unit).round() * unit
    return avg(x - low) + avg(low)


def assert_equals_pytorch(x, spec, result):
    count = len(spec.kernel or spec.output_size)
    first = x.ndim - count - spec.channels_last if spec.axis is None else spec.axis % x.ndim

    def pool(tensor):
        return on_cut_items(operator_for(spec, count), tensor, first, count, spec.lengths)

    try:
        if spec.reduction == "avg":
            wide = torch.from_numpy(x.astype(np.float64))
            mean = accurate_mean(lambda tensor: pool(tensor)[0], wide).numpy()
            assert_within_avg_bound(result.output, x.dtype, mean, pool(wide.abs())[0].numpy())
        else:
            sign = 1 if spec.reduction == "max" else -1
            tensor, restore = to_torch(x)
            values, indices = pool(sign * tensor)
            assert_same_extremes(result, spec, restore(sign * values), indices.numpy())
    except AssertionError as error:
        raise AssertionError(f"{x.dtype} {list(x.shape)} with {spec}") from error
