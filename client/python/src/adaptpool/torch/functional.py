"""The pooling functions of `torch.nn.functional`, with the same arguments."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from torch import Tensor

from adaptpool.torch import _pooling

Size: TypeAlias = int | Sequence[int]
OutputSize: TypeAlias = int | Sequence[int | None] | None


def _adaptive_avg_pool(axes: int) -> Callable[..., Tensor]:
    def adaptive_avg_pool(input: Tensor, output_size: OutputSize) -> Any:
        return _pooling.adaptive_pool("avg", axes, input, output_size)

    return adaptive_avg_pool


def _adaptive_max_pool(axes: int) -> Callable[..., Any]:
    def adaptive_max_pool(
        input: Tensor, output_size: OutputSize, return_indices: bool = False
    ) -> Any:
        return _pooling.adaptive_pool("max", axes, input, output_size, return_indices)

    return adaptive_max_pool


def _avg_pool(axes: int) -> Callable[..., Tensor]:
    def avg_pool(
        input: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Any:
        divisor = [] if divisor_override is None else [divisor_override]
        return _pooling.avg_pool(
            axes, input, kernel_size, stride, padding, ceil_mode, count_include_pad, *divisor
        )

    return avg_pool


def _max_pool(axes: int) -> Callable[..., Any]:
    def max_pool(
        input: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        return _pooling.max_pool(
            axes, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices
        )

    return max_pool


def _max_unpool(axes: int) -> Callable[..., Tensor]:
    def max_unpool(
        input: Tensor,
        indices: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        output_size: Sequence[int] | None = None,
    ) -> Any:
        return _pooling.max_unpool(axes, input, indices, kernel_size, stride, padding, output_size)

    return max_unpool


adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = map(_adaptive_avg_pool, (1, 2, 3))
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = map(_adaptive_max_pool, (1, 2, 3))
avg_pool1d, avg_pool2d, avg_pool3d = map(_avg_pool, (1, 2, 3))
max_pool1d, max_pool2d, max_pool3d = map(_max_pool, (1, 2, 3))
max_unpool1d, max_unpool2d, max_unpool3d = map(_max_unpool, (1, 2, 3))
