"""Pools in standard operators, which exporters and runtimes get right at every size.

An adaptive axis is pooled by gathering each window's cells and reducing them. A product with a
matrix of weights would be shorter, but would spread a NaN to every output.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from adaptpool._local import explain
from adaptpool.torch._native import Pooling


def is_exporting() -> bool:
    # In PyTorch 2.7, Dynamo takes the function for true in any graph, but reads the flag rightly.
    exports = getattr(torch.compiler, "_is_exporting_flag", True) and torch.compiler.is_exporting()
    # The ONNX exporter either exports or traces, and asking it takes a microsecond.
    return bool(exports or (torch.jit.is_tracing() and torch.onnx.is_in_onnx_export()))


def _is_static(size: Any) -> bool:
    """TorchScript traces a size as a tensor. To Dynamo, a symbolic one is an `int` too."""
    return isinstance(size, int) and not torch.compiler.is_dynamo_compiling()


def _steps(x: Tensor, axis: int) -> Tensor:
    """Each cell's position on the axis, in a shape that broadcasts."""
    return torch.arange(x.shape[axis], device=x.device).view(-1, *[1] * (x.ndim - axis - 1))


def _windows(x: Tensor, axis: int, outputs: int) -> Tensor:
    """The positions of the windows' cells, as [outputs, widest]. A narrow one repeats its last."""
    length = x.shape[axis]
    edges = torch.arange(outputs, device=x.device)[:, None] * length
    widest = length // outputs + 2
    # OpenVINO cannot read this narrower bound in a program. A width of 1 would rule out sizes.
    if _is_static(length) or (torch.onnx.is_in_onnx_export() and not torch.jit.is_tracing()):
        widest = torch.sym_max(torch.sym_min(widest, length // outputs + length % outputs), 2)
    positions = edges // outputs + torch.arange(widest, device=x.device)
    return torch.minimum(positions, (edges + (length - 1)) // outputs)


def _gather(x: Tensor, axis: int, windows: Tensor) -> Tensor:
    cells = x.index_select(axis, windows.flatten())
    return cells.view(*x.shape[:axis], *windows.shape, *x.shape[axis + 1 :])


def _mean(x: Tensor, axis: int, windows: Tensor) -> Tensor:
    widths = windows[:, -1:] - windows[:, :1] + 1
    # The repeats of a cell share its weight, since a weight of 0 would make NaN of inf.
    repeats = torch.where(windows == windows[:, -1:], windows.shape[1] + 1 - widths, 1)
    weights = (repeats * widths).to(x.dtype).reciprocal()
    # Weighing first keeps the mean of finite cells finite.
    weights = weights.view(*windows.shape, *[1] * (x.ndim - axis - 1))
    return (_gather(x, axis, windows) * weights).sum(axis + 1)


def _winners(cells: Tensor, axis: int) -> Tensor:
    """The last NaN wins, or else the first maximum. No NaN reaches a runtime's argmax."""
    nan = cells.isnan()
    last_nan = (nan.int() * (_steps(cells, axis) + 1).int()).amax(axis, True).long() - 1
    return torch.where(last_nan >= 0, last_nan, torch.where(nan, 0.0, cells).argmax(axis, True))


def _keep_nan(maxima: Tensor, magnitudes: Tensor) -> Tensor:
    """A runtime's max may skip NaN. A sum of magnitudes is NaN just where one of its cells is."""
    return torch.where(magnitudes.isnan(), math.nan, maxima)


def _max(x: Tensor, windows: dict[int, Tensor]) -> list[Tensor]:
    sums = None
    for axis, positions in windows.items():
        cells = _gather(x, axis, positions)
        sums = (cells.abs() if sums is None else _gather(sums, axis, positions)).sum(axis + 1)
        x = cells.max(axis + 1).values  # Unlike `amax`, it gives a tie's gradient to the first.
    return [x if sums is None else _keep_nan(x, sums)]


def _max_with_indices(x: Tensor, axes: int, windows: dict[int, Tensor]) -> list[Tensor]:
    indices = torch.zeros_like(x, dtype=torch.int64)
    for axis in range(axes):
        indices = indices * x.shape[axis] + _steps(x, axis)
    for axis, positions in windows.items():
        pair = [_gather(source, axis, positions) for source in (x, indices)]
        winners = _winners(pair[0], axis + 1)
        x, indices = (source.gather(axis + 1, winners).squeeze(axis + 1) for source in pair)
    return [x, indices]


def _fixed_pool(lengths: Sequence[int], sizes: Sequence[int | None]) -> list[list[int]]:
    """The kernel, stride and padding that give the same windows, or nothing."""
    pools = [axis.fixed for axis in explain(lengths, sizes)]
    # avg_pool3d refuses a kernel that fits only with its padding.
    if not all(pool and pool.kernel <= n for pool, n in zip(pools, lengths, strict=True)):
        return []
    return [[getattr(pool, name) for pool in pools] for name in ("kernel", "stride", "padding")]


def _without_gathering(x: Tensor, reduction: str, sizes: Sequence[int | None]) -> Tensor | None:
    axes = [i - len(sizes) for i, size in enumerate(sizes) if size is not None]
    if not axes or not all(_is_static(sizes[axis]) for axis in axes):
        return None
    is_global = all(sizes[axis] == 1 for axis in axes)
    if reduction == "max":
        # ONNX Runtime's MaxPool loses NaN and -inf. `amax` shares a tie's gradient.
        is_enough = is_global and torch.onnx.is_in_onnx_export()
        return _keep_nan(x.amax(axes, True), x.abs().sum(axes, True)) if is_enough else None
    if is_global:
        return x.mean(axes, True)
    lengths = list(x.shape[-len(sizes) :])
    if all(map(_is_static, lengths)) and (pool := _fixed_pool(lengths, sizes)):
        return getattr(torch.nn.functional, f"avg_pool{len(sizes)}d")(x, *pool, False, False)
    return None


def adaptive_pool(x: Tensor, reduction: str, sizes: Sequence[Any], with_indices: bool) -> Any:
    if not with_indices and (output := _without_gathering(x, reduction, sizes)) is not None:
        return output
    # With the pooled axes in front, a runtime copies and reduces long rows.
    dtype, front, back = x.dtype, [*range(len(sizes))], [*range(x.ndim - len(sizes), x.ndim)]
    x = x.to(torch.promote_types(dtype, torch.float32)).movedim(back, front)
    # Starting with the last axis is slower, but settles ties in row-major order.
    ties_show = with_indices or (reduction == "max" and not torch.onnx.is_in_onnx_export())
    order = front[::-1] if ties_show else front
    windows = {axis: _windows(x, axis, sizes[axis]) for axis in order if sizes[axis] is not None}
    if reduction == "max":
        x, *indices = (
            _max_with_indices(x, len(sizes), windows) if with_indices else _max(x, windows)
        )
    else:
        indices = []
        for axis, positions in windows.items():
            x = _mean(x, axis, positions)
    results = [y.movedim(front, back).contiguous() for y in (x.to(dtype), *indices)]
    return tuple(results) if with_indices else results[0]


def sum_pool(x: Tensor, pooling: Pooling) -> Tensor:
    """ONNX has only means, so zeros are added until every window is whole."""
    pads: list[int] = []
    for kernel, step, padding in zip(pooling.kernel, pooling.stride, pooling.padding, strict=True):
        pads = [padding, min(padding + step, kernel) - 1 if pooling.ceil_mode else padding, *pads]
    mean = getattr(torch.nn.functional, f"avg_pool{pooling.axes()}d")
    padded = torch.nn.functional.pad(x, pads)
    return mean(padded, pooling.kernel, pooling.stride) * math.prod(pooling.kernel)
