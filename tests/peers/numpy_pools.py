"""Holds a result to NumPy's masked arrays, for what PyTorch lacks: masks, no-data and sums."""

import math

import numpy as np

from tests.peers.agreement import assert_same_extremes, assert_within_avg_bound
from tests.peers.random_tensors import FLOATS

PADDING, NOTHING = -1, -2


def adaptive_positions(length, size):
    cells = np.arange(size)[:, None]
    starts, ends = cells * length // size, -(-(cells + 1) * length // size)
    positions = starts + np.arange((ends - starts).max())
    return np.where(positions < ends, positions, NOTHING)


def fixed_positions(length, kernel, stride, padding, dilation, ceil_mode):
    room = length + 2 * padding - (kernel - 1) * dilation - 1
    starts = np.arange(0, room + (stride if ceil_mode else 1), stride) - padding
    if ceil_mode and starts[-1] >= length:
        starts = starts[:-1]
    positions = starts[:, None] + np.arange(kernel) * dilation
    outside = np.where(positions < length + padding, PADDING, NOTHING)
    return np.where((positions >= 0) & (positions < length), positions, outside)


def window_positions(spec, lengths):
    """[outputs..., cells]: the row-major position of each window's cells, PADDING or NOTHING."""
    if spec.kernel:
        axes = zip(lengths, spec.kernel, spec.stride, spec.padding, spec.dilation, strict=True)
        tables = [fixed_positions(*axis, spec.ceil_mode) for axis in axes]
    else:
        tables = map(adaptive_positions, lengths, spec.output_size)
    flat = np.zeros(1, int)
    for length, table in zip(lengths, tables, strict=True):
        earlier, this = flat[..., None, :, None], table[:, None, :]
        least = np.minimum(earlier, this)
        flat = np.where(least < 0, least, earlier * length + this).reshape(*least.shape[:-2], -1)
    return flat


def left_out(x, spec, count):
    out = np.zeros(x.shape, bool)
    if spec.mask is not None:
        shape = spec.mask.shape
        if len(shape) < x.ndim:
            batch = shape[:-count]
            between, after = spec.axis - len(batch), x.ndim - spec.axis - count
            shape = (*batch, *[1] * between, *shape[-count:], *[1] * after)
        out |= spec.mask.reshape(shape) == 0
    if spec.ignore is not None:
        out |= x != x if math.isnan(spec.ignore) else x == x.dtype.type(spec.ignore)
    return out


def empty_value(spec, dtype):
    holds = spec.ignore is not None and (dtype in FLOATS or not math.isnan(spec.ignore))
    return dtype.type(spec.ignore if holds else 0)


def check_extremes(result, spec, dtype, windows, positions):
    best = getattr(windows, spec.reduction)(-1)
    wins = (windows.data == best.data[..., None]) & ~windows.mask
    nans = (windows.data != windows.data) & ~windows.mask
    first_win = np.where(wins, positions, positions.max()).min(-1)
    last_nan = np.where(nans, positions, -1).max(-1)
    indices = np.where(wins.any(-1), first_win, last_nan)
    # The winner itself, since `best` may be the other zero.
    cell = (positions == indices[..., None]).argmax(-1, keepdims=True)
    values = np.take_along_axis(windows.data, cell, -1)[..., 0].astype(dtype)
    values[indices < 0] = empty_value(spec, dtype)
    assert_same_extremes(result, spec, values, indices)


def check_sums(output, spec, dtype, windows, positions):
    cells = windows.count(-1)
    if spec.reduction == "sum" and dtype not in FLOATS:
        wide = np.dtype(f"{dtype.kind}8")
        exact = windows.sum(-1, wide).filled(empty_value(spec, wide))
        np.testing.assert_array_equal(output, exact, strict=True)
        return

    divisor = 1
    if spec.reduction == "avg":
        divisor = np.maximum(cells + bool(spec.count_padding) * (positions == PADDING).sum(-1), 1)
    wide = windows.astype(np.longdouble)
    exact, magnitude = ((w.sum(-1).filled(0) / divisor).astype(float) for w in (wide, abs(wide)))
    # A sum may be too large for its dtype.
    rounded = exact.astype(output.dtype).astype(float)
    exact = np.where(np.isinf(rounded), rounded, exact)
    exact[cells == 0] = empty_value(spec, output.dtype)
    assert_within_avg_bound(output, dtype, exact, magnitude)


@np.errstate(invalid="ignore", over="ignore")
def assert_equals_numpy(x, spec, result):
    """The spec has an `axis` that is not negative, and an entry per axis in each of its lists."""
    count = len(spec.kernel or spec.output_size)
    outer, lengths = x.shape[: spec.axis], x.shape[spec.axis : spec.axis + count]
    inner = x.shape[spec.axis + count :]
    positions = window_positions(spec, lengths)

    def gather(array):
        """[outer..., outputs..., inner..., cells]"""
        cells = array.reshape(*outer, -1, *inner).take(np.maximum(positions, 0), spec.axis)
        return np.moveaxis(cells, spec.axis + count, -1)

    values = gather(x.astype(float) if x.dtype in FLOATS else x)
    masked = gather(left_out(x, spec, count))
    positions = np.expand_dims(positions, tuple(range(count, count + len(inner))))
    windows = np.ma.array(values, mask=masked | (positions < 0))
    try:
        if spec.reduction in ("max", "min"):
            check_extremes(result, spec, x.dtype, windows, positions)
        else:
            check_sums(result.output, spec, x.dtype, windows, positions)
    except AssertionError as error:
        raise AssertionError(f"{x.dtype} {list(x.shape)} with {spec}") from error
