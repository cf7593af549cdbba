"""PyTorch's pooling functions for any number of axes: who runs a call, and in what form."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from adaptpool.torch import _export, _operators
from adaptpool.torch._native import DTYPES, Pooling


def _pytorchs(name: str, axes: int) -> Any:
    return getattr(torch.nn.functional, f"{name}{axes}d")


def _is_plain(input: Any, axes: int) -> bool:
    """What is not goes to PyTorch, which pools it or says what is wrong with it."""
    return (
        isinstance(input, Tensor)
        and input.dtype in DTYPES
        and input.layout == torch.strided
        and not input.is_nested
        and input.ndim - axes in (1, 2)
    )


def _is_for_engine(input: Any, axes: int) -> bool:
    # A subclass, such as DTensor, has rules for PyTorch's operators only.
    if type(input) not in (Tensor, torch.nn.Parameter) or not _is_plain(input, axes):
        return False
    # TorchScript and exported programs are loaded where there is no adaptpool.
    if not input.is_cpu or torch.jit.is_tracing() or _export.is_exporting():
        return False
    # A compiled graph has only the operators, through which torch.func cannot differentiate.
    if torch.compiler.is_compiling() and _is_transformed():
        return False
    return all(length > 0 for length in input.shape)


def _is_transformed() -> bool:
    forward_mode = torch.autograd.forward_ad._current_level >= 0
    return bool(forward_mode or torch._C._are_functorch_transforms_active())


def per_axis(value: Any, axes: int) -> Any:
    if isinstance(value, torch.fx.Proxy):
        return value  # Only PyTorch gets it.
    if isinstance(value, (np.ndarray, Tensor)) and value.ndim > 0:
        value = value.tolist()
    sizes = list(value) if isinstance(value, (list, tuple, range)) else [value]
    return sizes * axes if len(sizes) == 1 else sizes


def _are_sizes(sizes: Sequence[Any], axes: int, least: int = 1) -> bool:
    """PyTorch is left to refuse any others, so that the error is its own."""
    return len(sizes) == axes and all(
        isinstance(size, (int, np.integer, torch.SymInt, Tensor)) and size >= least
        for size in sizes
    )


def _fits(input: Tensor, pooling: Pooling, axes: int) -> bool:
    """Whether a fixed pool is valid, and has an output."""
    kernel, stride, padding, dilation = pooling[2:6]
    return (
        all(_are_sizes(sizes, axes) for sizes in (kernel, stride, dilation))
        and _are_sizes(padding, axes, 0)
        and all(2 * p <= k for p, k in zip(padding, kernel, strict=True))
        and all(size > 0 for size in pooling.output_shape(input.shape)[-axes:])
    )


def _is_channels_last(input: Tensor, axes: int) -> bool:
    """As PyTorch decides it: the strides rise from the channels, through the axes, to the batch."""
    if input.ndim != axes + 2 or input.is_contiguous() or input.stride(1) == 0:
        return False
    least = 0
    for axis in (1, *range(axes + 1, 1, -1), 0):
        if input.stride(axis) < least:
            return False
        least = input.stride(axis) * input.shape[axis]
    return True


def _autocast(input: Tensor) -> Tensor:
    """For the pools that PyTorch's autocast runs in float32."""
    return input.float() if torch.is_autocast_enabled("cpu") and input.itemsize == 2 else input


def _pool(input: Tensor, pooling: Pooling, return_indices: bool = False) -> Any:
    axes, is_max = pooling.axes, pooling.reduction == "max"
    fixed_max = is_max and not pooling.output_size
    if axes == 3 and not (fixed_max and return_indices):
        input = _autocast(input)
    differentiates = (input.requires_grad and torch.is_grad_enabled()) or _is_transformed()
    with_indices = is_max and (return_indices or differentiates)
    output, indices = _operators.pool(
        input, with_indices, *pooling[:-1], _is_channels_last(input, axes)
    )
    # PyTorch's results are contiguous here whatever the input, and a `view` may count on that.
    if (axes == 3 and not fixed_max) or (axes == 1 and fixed_max and not with_indices):
        output, indices = output.contiguous(), indices.contiguous()
    return (output, indices) if return_indices else output


def adaptive_pool(
    reduction: str, axes: int, input: Tensor, output_size: Any, *return_indices: bool
) -> Any:
    """Only a max takes `return_indices`."""
    sizes = per_axis(output_size, axes)
    is_valid = _is_plain(input, axes) and _are_sizes([1 if n is None else n for n in sizes], axes)
    if is_valid and _export.is_exporting():
        return _export.adaptive_pool(input, reduction, sizes, any(return_indices))
    # Inductor fuses a global mean with its neighbours, which saves more than the engine would.
    is_fused = torch.compiler.is_compiling() and reduction == "avg" and sizes == [1] * axes
    if is_fused or not is_valid or not _is_for_engine(input, axes):
        return _pytorchs(f"adaptive_{reduction}_pool", axes)(input, output_size, *return_indices)
    sizes = [input.shape[i - axes] if size is None else size for i, size in enumerate(sizes)]
    return _pool(input, Pooling(reduction, sizes), *return_indices)


def _windows(axes: int, kernel: Any, stride: Any, *rest: Any) -> list[Sequence[int]]:
    no_stride = stride is None or (isinstance(stride, (list, tuple)) and not stride)
    return [per_axis(value, axes) for value in (kernel, kernel if no_stride else stride, *rest)]


def max_pool(
    axes: int,
    input: Tensor,
    kernel: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: bool,
    return_indices: bool,
) -> Any:
    windows = _windows(axes, kernel, stride, padding, dilation)
    pooling = Pooling("max", [], *windows, ceil_mode)  # type: ignore[call-arg, arg-type]
    if (
        _is_for_engine(input, axes)
        and _fits(input, pooling, axes)
        # A window that steps over the whole input is -inf in PyTorch, and 0 in the engine.
        and all(d <= input.shape[i - axes] for i, d in enumerate(pooling.dilation))
    ):
        return _pool(input, pooling, return_indices)
    pytorchs = _pytorchs("max_pool", axes)
    return pytorchs(input, *windows, ceil_mode=ceil_mode, return_indices=return_indices)


def avg_pool(
    axes: int,
    input: Tensor,
    kernel: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    count_include_pad: bool,
    *divisor: int | None,
) -> Any:
    """Only 2 or 3 axes take a `divisor`."""
    kernel, stride, padding, dilation = _windows(axes, kernel, stride, padding, 1)
    pooling = Pooling("avg", [], kernel, stride, padding, dilation, ceil_mode, count_include_pad)
    divides = bool(divisor) and divisor[0] is not None
    # PyTorch's exporters drop a divisor.
    exports = divides and _export.is_exporting() and _is_plain(input, axes)
    if 0 in divisor or not (
        (exports or _is_for_engine(input, axes)) and _fits(input, pooling, axes)
    ):
        return _pytorchs("avg_pool", axes)(
            input, kernel, stride, padding, ceil_mode, count_include_pad, *divisor
        )
    if not divides:
        return _pool(input, pooling)
    input = _autocast(input) if axes == 3 else input
    wide = input.to(torch.promote_types(input.dtype, torch.float32))
    sums = (_export.sum_pool if exports else _pool)(wide, Pooling("sum", *pooling[1:]))
    return (sums / divisor[0]).to(input.dtype)


def max_unpool(
    axes: int,
    input: Tensor,
    indices: Tensor,
    kernel: Any,
    stride: Any,
    padding: Any,
    output_size: Any,
) -> Any:
    windows = _windows(axes, kernel, stride, padding)
    if not (_is_for_engine(input, axes) and indices.is_cpu and _are_sizes(windows[0], axes)):
        return _pytorchs("max_unpool", axes)(input, indices, *windows, output_size)
    size = torch.nn.functional._unpool_output_size(input, *windows, output_size)
    channels_last = axes == 2 and _is_channels_last(input, axes)
    return _operators.unpool(_autocast(input), indices, list(size), channels_last)
