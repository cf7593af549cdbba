"""Adaptive pools in operators that ONNX has, with windows computed from the input's shape.

An axis is pooled by gathering each window's cells and reducing them. A product with a matrix of
weights would be shorter, but would spread a NaN to every output.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from adaptpool._local import explain


def _windows(x: Tensor, axis: int, outputs: int) -> tuple[Tensor, Tensor]:
    """The positions [outputs, widest] of the windows, and which of those do not repeat the last."""
    length = x.shape[axis]
    edges = torch.arange(outputs, device=x.device)[:, None] * length
    starts = torch.div(edges, outputs, rounding_mode="trunc")
    ends = torch.div(edges + (length + outputs - 1), outputs, rounding_mode="trunc")
    positions = starts + torch.arange(length // outputs + 2, device=x.device)
    return torch.minimum(positions, ends - 1), positions < ends


def _move(x: Tensor, source: int, destination: int) -> Tensor:
    """The TorchScript exporter writes negative axes as they are, which ONNX refuses."""
    return x.movedim(source % x.ndim, destination % x.ndim)


def _gather(x: Tensor, axis: int, positions: Tensor) -> Tensor:
    """Moves `axis` to the end, as [outputs, widest]."""
    return _move(x, axis, -1)[..., positions]


def _mean(x: Tensor, axis: int, outputs: int) -> Tensor:
    positions, inside = _windows(x, axis, outputs)
    # Dividing first keeps the mean of finite cells finite.
    shares = _gather(x, axis, positions) / inside.to(x.dtype).sum(-1, keepdim=True)
    return _move(torch.where(inside, shares, 0.0).sum(-1), -1, axis)


def _max(x: Tensor, indices: Tensor | None, axis: int, outputs: int) -> tuple[Tensor, Any]:
    positions, _ = _windows(x, axis, outputs)
    cells = _gather(x, axis, positions)
    # Runtimes differ on NaN, so none reaches their argmax. The last NaN wins, or the first maximum.
    nan = cells.isnan()
    ranks = torch.arange(1, cells.shape[-1] + 1, device=x.device, dtype=torch.int32)
    last_nan = (nan.to(torch.int32) * ranks).amax(-1, keepdim=True).to(torch.int64) - 1
    winner = torch.where(
        last_nan >= 0, last_nan, torch.where(nan, 0.0, cells).argmax(-1, keepdim=True)
    )

    def take(source: Tensor) -> Tensor:
        return _move(source.gather(-1, winner)[..., 0], -1, axis)

    return take(cells), None if indices is None else take(_gather(indices, axis, positions))


def _as_one_node(x: Tensor, reduction: str, sizes: Sequence[int | None]) -> Tensor | None:
    axes = list(range(-len(sizes), 0))
    if all(size in (1, None) for size in sizes) and 1 in sizes:
        reduce = torch.mean if reduction == "avg" else torch.amax
        return reduce(x, [axis for axis in axes if sizes[axis] == 1], keepdim=True)
    lengths = x.shape[-len(sizes) :]
    if not all(type(length) is int for length in (*lengths, *sizes) if length is not None):
        return None
    pools = [axis.fixed for axis in explain(lengths, sizes)]
    windows = [(pool.kernel, pool.stride, pool.padding) for pool in pools if pool]
    # avg_pool3d refuses a kernel that fits only with its padding.
    if len(windows) < len(pools) or any(w[0] > n for w, n in zip(windows, lengths, strict=True)):
        return None
    function = getattr(torch.nn.functional, f"{reduction}_pool{len(sizes)}d")
    options = {"count_include_pad": False} if reduction == "avg" else {}
    return function(x, *map(list, zip(*windows, strict=True)), **options)


def adaptive_pool(
    x: Tensor, reduction: str, sizes: Sequence[int | None], with_indices: bool
) -> tuple[Tensor, Any]:
    """Returns the output, and its indices or None."""
    if not with_indices and (output := _as_one_node(x, reduction, sizes)) is not None:
        return output, None
    indices = None
    if with_indices:
        indices = torch.zeros_like(x, dtype=torch.int64)
        for axis in range(-len(sizes), 0):
            steps = torch.arange(x.shape[axis], device=x.device)
            indices = indices * x.shape[axis] + steps[(..., *[None] * (-axis - 1))]
    dtype = x.dtype
    x = x.to(torch.promote_types(dtype, torch.float32))
    # From the last axis to the first, which settles ties in row-major order.
    for axis, size in zip(range(-1, -len(sizes) - 1, -1), reversed(sizes), strict=True):
        if size is not None and reduction == "avg":
            x = _mean(x, axis, size)
        elif size is not None:
            x, indices = _max(x, indices, axis, size)
    return x.to(dtype), indices
