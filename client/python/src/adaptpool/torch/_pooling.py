"""PyTorch's pooling functions for any number of axes: who runs a call, and in what form."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from adaptpool import _local
from adaptpool.torch import _export, _native, _operators
from adaptpool.torch._native import DTYPES, Pooling

Size: TypeAlias = int | Sequence[int]
_CHANNELS_LAST = Pooling._fields.index("channels_last")


def _pytorchs(name: str, axes: int) -> Any:
    return getattr(torch.nn.functional, f"{name}{axes}d")


def is_dense_float(input: Any) -> bool:
    return (
        isinstance(input, Tensor)
        and input.dtype in DTYPES
        and input.layout == torch.strided
        and not input.is_nested
    )


def _is_plain(input: Any, axes: int) -> bool:
    """What is not goes to PyTorch, which pools it or says what is wrong with it."""
    return is_dense_float(input) and input.ndim - axes in (1, 2)


def is_for_engine(input: Any, axes: int) -> bool:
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


def are_sizes(sizes: Sequence[Any], axes: int, least: int = 1) -> bool:
    """PyTorch is left to refuse any others, so that the error is its own."""
    return len(sizes) == axes and all(
        isinstance(size, (int, np.integer, torch.SymInt, Tensor)) and size >= least
        for size in sizes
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


def pool(input: Tensor, pooling: Pooling, return_indices: bool = False) -> Any:
    """Runs the engine's operator."""
    axes, fixed_max = pooling.axes(), pooling.picks() and len(pooling.kernel) > 0
    if axes == 3 and not (fixed_max and return_indices):
        input = _autocast(input)
    differentiates = (input.requires_grad and torch.is_grad_enabled()) or _is_transformed()
    saves = bool(return_indices or (differentiates and pooling.needs_saving()))
    fields, follows = list(pooling), pooling.first_axis() == -axes
    fields[_CHANNELS_LAST] = follows and _is_channels_last(input, axes)
    output, indices = _operators.pool(input, saves, *fields)
    # PyTorch's results are contiguous here whatever the input, and a `view` may count on that.
    if (axes == 3 and not fixed_max) or (axes == 1 and fixed_max and not saves):
        output, indices = output.contiguous(), indices.contiguous()
    return (output, indices) if return_indices else output


def _adaptive_pooling(input: Any, reduction: str, axes: int, output_size: Any) -> Pooling | None:
    """None if PyTorch is to refuse it."""
    sizes = per_axis(output_size, axes)
    if not (_is_plain(input, axes) and are_sizes([1 if n is None else n for n in sizes], axes)):
        return None
    return Pooling(
        reduction, [input.shape[i - axes] if n is None else n for i, n in enumerate(sizes)]
    )


def _fixed_pooling(input: Any, reduction: str, axes: int, *arguments: Any) -> Pooling | None:
    """None unless it is valid, has an output, and is PyTorch's pool."""
    kernel, stride, padding, dilation = _windows(axes, *arguments[:4])
    pooling = Pooling(reduction, [], kernel, stride, padding, dilation, *arguments[4:])
    is_same = (
        _is_plain(input, axes)
        and all(are_sizes(sizes, axes) for sizes in (kernel, stride, dilation))
        and are_sizes(padding, axes, 0)
        and all(isinstance(flag, (bool, np.bool_)) for flag in arguments[4:])
        and all(2 * p <= k for p, k in zip(padding, kernel, strict=True))
        and all(size > 0 for size in pooling.output_shape(input.shape)[-axes:])
        # A window that steps over the whole input is -inf in PyTorch, and 0 in the engine.
        and all(d == 1 or d <= input.shape[i - axes] for i, d in enumerate(dilation))
    )
    return pooling if is_same else None


def _usual_job(input: Any, return_indices: Any, reduction: str, axes: int, *windows: Any) -> Any:
    """For `engine.recall`: what does `pool`'s work, where that needs no conversion."""
    describe = _adaptive_pooling if len(windows) == 1 else _fixed_pooling
    pooling = is_for_engine(input, axes) and describe(input, reduction, axes, *windows)
    if not pooling or (axes == 3 and input.itemsize == 2):
        return None
    pooling = pooling._replace(channels_last=_is_channels_last(input, axes))
    if _native.dense(input, axes, pooling.channels_last and axes == 2) is not input:
        return None
    job, records = _operators.eager_job(input, pooling, return_indices)
    return (
        _operators.recorded(job, input.shape[-axes:], pooling, return_indices) if records else job
    )


def _recall(input: Any, *arguments: Any) -> Any:
    """The result of a plain eager call, which needs neither the dispatcher nor more Python."""
    return None if is_dynamo_compiling() else _local.engine.recall(_usual_job, input, arguments)


def adaptive_pool(
    reduction: str, axes: int, input: Tensor, output_size: Any, return_indices: bool = False
) -> Any:
    if (usual := _recall(input, return_indices, reduction, axes, output_size)) is not None:
        return usual
    pooling = _adaptive_pooling(input, reduction, axes, output_size)
    sizes = per_axis(output_size, axes)
    if pooling and _export.is_exporting():
        return _export.adaptive_pool(input, reduction, sizes, return_indices)
    # Inductor fuses a global mean with its neighbours, which saves more than the engine would.
    is_fused = torch.compiler.is_compiling() and reduction == "avg" and sizes == [1] * axes
    if pooling and not is_fused and is_for_engine(input, axes):
        return pool(input, pooling, return_indices)
    rest = [return_indices] if reduction == "max" else []
    return _pytorchs(f"adaptive_{reduction}_pool", axes)(input, output_size, *rest)


def narrow_indices(results: Any, input: Tensor, index_dtype: Any, axes: int, axis: int = 0) -> Any:
    """Gives any indices `index_dtype`. The pooled axes are the last, or start at `axis` if set."""
    if index_dtype == "int64":
        return results
    name = getattr(index_dtype, "__name__", None) or str(index_dtype).removeprefix("torch.")
    if name not in ("int64", "int32"):
        raise RuntimeError(f"index_dtype is {index_dtype!r}, but must be int64 or int32")
    if name == "int64" or not isinstance(results, tuple):
        return results
    cells = math.prod(list(input.shape[axis or -axes :])[:axes])
    if not _export.is_exporting() and cells > 2**31:
        raise RuntimeError(f"index_dtype is int32, but the pooled axes have {cells} cells")
    return results[0], results[1].int()


def _windows(axes: int, kernel: Any, stride: Any, *rest: Any) -> list[Sequence[int]]:
    no_stride = stride is None or (isinstance(stride, (list, tuple)) and not stride)
    return [per_axis(value, axes) for value in (kernel, kernel if no_stride else stride, *rest)]


def max_pool(
    axes: int,
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    index_dtype: Any = "int64",
) -> Any:
    """As `torch.nn.functional.{name}`. `index_dtype` is int64 or int32."""
    if index_dtype != "int64":
        options = kernel_size, stride, padding, dilation, ceil_mode, return_indices
        return narrow_indices(max_pool(axes, input, *options), input, index_dtype, axes)
    arguments = "max", axes, kernel_size, stride, padding, dilation, ceil_mode
    if (usual := _recall(input, return_indices, *arguments)) is not None:
        return usual
    if is_for_engine(input, axes) and (pooling := _fixed_pooling(input, *arguments)):
        return pool(input, pooling, return_indices)
    windows = _windows(axes, kernel_size, stride, padding, dilation)
    return _pytorchs("max_pool", axes)(input, *windows, ceil_mode, return_indices)


def avg_pool(
    axes: int,
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    """As `torch.nn.functional.{name}`."""
    divides = divisor_override is not None
    reduction = "sum" if divides else "avg"
    arguments = reduction, axes, kernel_size, stride, padding, 1, ceil_mode, count_include_pad
    if not divides and (usual := _recall(input, False, *arguments)) is not None:
        return usual
    # PyTorch's exporters drop a divisor.
    exports = divides and _export.is_exporting()
    is_ours = (exports or is_for_engine(input, axes)) and divisor_override != 0
    if not (pooling := is_ours and _fixed_pooling(input, *arguments)):
        windows = _windows(axes, kernel_size, stride, padding)
        divisor = [divisor_override] if divides else []  # Only 2 or 3 axes take one.
        return _pytorchs("avg_pool", axes)(input, *windows, ceil_mode, count_include_pad, *divisor)
    if not divides:
        return pool(input, pooling)
    input = _autocast(input) if axes == 3 else input
    wide = input.to(torch.promote_types(input.dtype, torch.float32))
    sums = (_export.sum_pool if exports else pool)(wide, pooling)
    return (sums / divisor_override).to(input.dtype)


def max_unpool(
    axes: int,
    input: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    output_size: Sequence[int] | None = None,
) -> Any:
    """As `torch.nn.functional.{name}`, but `indices` may also be int32."""
    windows = _windows(axes, kernel_size, stride, padding)
    if isinstance(indices, Tensor) and indices.dtype == torch.int32:
        indices = indices.long()
    if not (is_for_engine(input, axes) and indices.is_cpu and are_sizes(windows[0], axes)):
        return _pytorchs("max_unpool", axes)(input, indices, *windows, output_size)
    size = torch.nn.functional._unpool_output_size(input, *windows, output_size)
    channels_last = axes == 2 and _is_channels_last(input, axes)
    return _operators.unpool(_autocast(input), indices, list(size), channels_last)
