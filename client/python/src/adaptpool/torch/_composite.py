"""The pools of _ragged.py in standard operators, for exports and for other devices.

Every window's cells are listed in one row, and reduced by a scatter. So the work follows the sum of
the windows' sizes, where padding them to the widest would multiply it.
"""

import math
from typing import Any

import torch
from torch import Tensor

from adaptpool.torch._native import FLOAT_MASKS, Pooling


def _checked(values: Tensor, are_right: Tensor, rule: str) -> Tensor:
    """`values`, or an error when the graph runs. ONNX has no assertion, so there an index fails."""
    wrong = (~are_right).sum().clamp(max=1)
    if torch.jit.is_tracing() or torch.compiler.is_exporting():
        return values + values.new_zeros(1).index_select(0, wrong[None])
    torch._assert_async(wrong == 0, rule)
    return values


def _region_bins(corners: Tensor, outputs: int, length: int) -> list[Tensor]:
    """The starts and ends, as [K, outputs], from the scaled corners on one axis."""
    whole = corners.long()
    rounded = whole + ((corners - whole.to(corners.dtype)) * 2).long()  # Halves go away from zero.
    rounded = _checked(rounded, corners.abs() <= 2**30, "a scaled corner must be within 2^30")
    near, far = rounded[:, :1], rounded[:, 1:]
    # A GPU would multiply by a plain number's reciprocal, which rounds otherwise.
    steps = torch.arange(outputs + 1, device=corners.device).to(corners.dtype)
    edges = steps * ((far - near + 1).clamp(min=1).to(corners.dtype) / steps[-1:])
    bounds = edges[:, :-1].floor(), edges[:, 1:].ceil()
    return [(each.long() + near).clamp(min=0).clamp(max=length) for each in bounds]


def _bins(x: Tensor, pooling: Pooling, axis: int) -> list[Tensor]:
    """The starts and ends of the windows on one pooled axis, as [items or 1, outputs]."""
    length, spans = x.shape[1 + axis], pooling.spans
    if pooling.regions is not None:
        corners = pooling.regions[:, 2 - axis :: 2][:, :2] * pooling.spatial_scale
        return _region_bins(corners, pooling.output_size[axis], length)
    if pooling.offsets is not None:
        spans = torch.stack([pooling.offsets[:-1], pooling.offsets[1:]], 1)
    if spans is not None:
        starts, ends = spans[None, :, 0], spans[None, :, 1]
        are_right = (starts >= 0) & (starts <= ends) & (ends <= length)
        return [starts, _checked(ends, are_right, "segments must run forwards, within the axis")]
    if axis == 0 and pooling.lengths is not None:
        length = _lengths(x, pooling.lengths)
    outputs = pooling.output_size[axis]
    edges = torch.arange(outputs + 1, device=x.device)[None] * length
    return [edges[:, :-1] // outputs, (edges[:, 1:] + (outputs - 1)) // outputs]


def _lengths(x: Tensor, lengths: Tensor) -> Tensor:
    whole = lengths.long()
    are_right = (whole >= 0) & (whole <= x.shape[1]) & (whole.to(lengths.dtype) == lengths)
    return _checked(whole, are_right, "lengths must be whole, and within the axis")[:, None]


class _Planes:
    """Each item is one window, whose cells need no listing. The arguments are `_Windows`'s."""

    def __init__(self, x: Tensor, pooling: Pooling) -> None:
        self.axes = pooling.axes()
        self.shape = [x.shape[0], *[1] * self.axes]
        self.places = torch.arange(math.prod(x.shape[1 : 1 + self.axes]), device=x.device)[None]
        self.inside = self.places >= 0
        if pooling.lengths is not None:
            row = math.prod(x.shape[2 : 1 + self.axes])
            self.inside = self.places < _lengths(x, pooling.lengths) * row

    def cells(self, x: Tensor) -> Tensor:
        return x.flatten(1, self.axes)

    def sum(self, cells: Tensor) -> Tensor:
        return cells.sum(1, True)

    def max(self, cells: Tensor, least: float) -> Tensor:
        return cells.amax(1, True)

    def to_cells(self, results: Tensor) -> Tensor:
        return results


class _Windows:
    """Any windows of `x`, which is [items, *pooled, channels].

    `shape` is that of the windows. Cells are [1, all the windows' cells, channels], and `places`
    has each one's position in its item's pooled axes.
    """

    def __init__(self, x: Tensor, pooling: Pooling) -> None:
        self.axes, items = pooling.axes(), torch.arange(x.shape[0], device=x.device)
        if pooling.regions is not None:
            images = pooling.regions[:, 0]
            are_right = (images >= 0) & (images < x.shape[0]) & (images == images.floor())
            items = _checked(images.long(), are_right, "each box must name an image of the batch")
        bins = [_bins(x, pooling, axis) for axis in range(self.axes)]
        self.shape = [items.shape[0], *(starts.shape[1] for starts, _ in bins)]

        def by_window(table: Tensor, axis: int) -> Tensor:
            index = slice(None), *(slice(None) if a == axis else None for a in range(self.axes))
            return table[index].expand(self.shape).flatten()

        widths = [by_window(ends - starts, axis) for axis, (starts, ends) in enumerate(bins)]
        sizes = math.prod(widths[1:], start=widths[0])
        total = sizes.sum() if torch.jit.is_tracing() else sizes.sum().item()
        steps, ends = torch.arange(total + 1, device=x.device), sizes.cumsum(0)
        # A cell's window is the number of windows that end at or before it.
        self.owners = torch.zeros_like(steps).scatter_add(0, ends, torch.ones_like(ends))
        self.owners = self.owners.cumsum(0)[:-1]
        rest, stride = steps[:-1] - (ends - sizes)[self.owners], 1
        places = torch.zeros_like(rest)
        for axis in reversed(range(self.axes)):
            width, start = widths[axis][self.owners], by_window(bins[axis][0], axis)[self.owners]
            places = places + (start + (rest % width if axis else rest)) * stride
            rest, stride = rest // width, stride * x.shape[1 + axis]
        self.rows = by_window(items[:, None], 0)[self.owners] * stride + places
        self.places = places[None]
        self.inside = self.places >= 0

    def cells(self, x: Tensor) -> Tensor:
        return x.flatten(0, self.axes).index_select(0, self.rows)[None]

    def _reduce(self, cells: Tensor, reduction: str, start: float) -> Tensor:
        results = cells.new_full((1, math.prod(self.shape), cells.shape[2]), start)
        return results.scatter_reduce(
            1, self.owners[None, :, None].expand_as(cells), cells, reduction
        )

    def sum(self, cells: Tensor) -> Tensor:
        return self._reduce(cells, "sum", 0)

    def max(self, cells: Tensor, least: float) -> Tensor:
        return self._reduce(cells, "amax", least)

    def to_cells(self, results: Tensor) -> Tensor:
        return results.index_select(1, self.owners)


def _pick(windows: Any, cells: Tensor, kept: Tensor, plane: int, is_max: bool) -> list[Tensor]:
    """The last NaN wins, or else the first extreme. No NaN reaches a runtime's max."""
    places, nan = windows.places[..., None], kept & cells.isnan()
    keys = torch.where(kept & ~nan, cells if is_max else -cells, -math.inf).detach()
    is_extreme = kept & (keys == windows.to_cells(windows.max(keys, -math.inf)))
    ranks = torch.where(nan, plane + places, torch.where(is_extreme, plane - 1 - places, -1))
    best = windows.max(ranks, -1)
    output = windows.sum(torch.where(kept & (ranks == windows.to_cells(best)), cells, 0))
    return [
        output,
        torch.where(best >= plane, best - plane, torch.where(best < 0, -1, plane - 1 - best)),
    ]


def pool(input: Tensor, pooling: Pooling, with_indices: bool) -> Any:
    first, axes = input.ndim + pooling.first_axis(), pooling.axes()
    front = [*([0] if first > 0 else []), *range(first, first + axes)]
    order = front + [axis for axis in range(input.ndim) if axis not in front]

    def by_channels(x: Tensor) -> Tensor:
        """As [items, *pooled, channels], from all of the input's axes or only those in front."""
        x = x.permute(order)[..., None].flatten(len(front)) if x.ndim > len(front) else x[..., None]
        return x if x.ndim == axes + 2 else x[None]

    x = by_channels(input).to(torch.promote_types(input.dtype, torch.float32))
    is_global = pooling.regions is None and list(pooling.output_size) == [1] * axes
    windows = (_Planes if is_global and input.numel() > 0 else _Windows)(x, pooling)
    cells, kept = windows.cells(x), windows.inside[..., None]
    if (mask := pooling.mask) is not None:
        if mask.is_floating_point():
            mask = _checked(mask, (mask == 0) | (mask == 1), FLOAT_MASKS)
        mask = by_channels(mask != 0)
        kept = kept & windows.cells(mask.expand(x.shape[0], *mask.shape[1:]))
    if pooling.picks():
        plane = math.prod(x.shape[1:-1])
        output, indices = _pick(windows, cells, kept, plane, pooling.reduction == "max")
    else:
        output = indices = windows.sum(torch.where(kept, cells, 0))
    if pooling.reduction == "avg":
        output = output / windows.sum(kept.to(x.dtype)).clamp(min=1)

    shape = [*windows.shape[first == 0 :], *(input.shape[axis] for axis in order[len(front) :])]
    back = [order.index(axis) for axis in range(input.ndim)]
    results = [
        y.reshape(shape).permute(back).contiguous() for y in (output.to(input.dtype), indices)
    ]
    return tuple(results) if with_indices else results[0]
