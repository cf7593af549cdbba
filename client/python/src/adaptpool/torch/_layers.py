"""`torch.nn`'s pooling layers. Each is a subclass that differs only in `forward`."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from adaptpool.torch import _pooling


class _Layer(nn.Module):
    _axes: int

    def __prepare_scriptable__(self) -> None:
        raise RuntimeError("TorchScript cannot compile this layer: call adaptpool.torch.revert")


class _AdaptiveAvg(_Layer):
    def forward(self, input: Tensor) -> Any:
        # The function would hand this to PyTorch too, behind guards that each call must check.
        if is_dynamo_compiling() and self.output_size in (1, (1,) * self._axes):
            return super().forward(input)
        return _pooling.adaptive_pool("avg", self._axes, input, self.output_size)


class _AdaptiveMax(_Layer):
    def forward(self, input: Tensor) -> Any:
        return _pooling.adaptive_max_pool(self._axes, input, self.output_size, self.return_indices)


class _Avg(_Layer):
    def forward(self, input: Tensor) -> Any:
        windows = self.kernel_size, self.stride, self.padding, self.ceil_mode
        divisor = self.divisor_override if self._axes > 1 else None
        return _pooling.avg_pool(self._axes, input, *windows, self.count_include_pad, divisor)


class _Max(_Layer):
    def forward(self, input: Tensor) -> Any:
        windows = self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        return _pooling.max_pool(self._axes, input, *windows, self.return_indices)


class _MaxUnpool(_Layer):
    def forward(
        self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None
    ) -> Any:
        windows = self.kernel_size, self.stride, self.padding
        return _pooling.max_unpool(self._axes, input, indices, *windows, output_size)


class AdaptiveAvgPool1d(_AdaptiveAvg, nn.AdaptiveAvgPool1d):
    _axes = 1


class AdaptiveAvgPool2d(_AdaptiveAvg, nn.AdaptiveAvgPool2d):
    _axes = 2


class AdaptiveAvgPool3d(_AdaptiveAvg, nn.AdaptiveAvgPool3d):
    _axes = 3


class AdaptiveMaxPool1d(_AdaptiveMax, nn.AdaptiveMaxPool1d):
    _axes = 1


class AdaptiveMaxPool2d(_AdaptiveMax, nn.AdaptiveMaxPool2d):
    _axes = 2


class AdaptiveMaxPool3d(_AdaptiveMax, nn.AdaptiveMaxPool3d):
    _axes = 3


class AvgPool1d(_Avg, nn.AvgPool1d):
    _axes = 1


class AvgPool2d(_Avg, nn.AvgPool2d):
    _axes = 2


class AvgPool3d(_Avg, nn.AvgPool3d):
    _axes = 3


class MaxPool1d(_Max, nn.MaxPool1d):
    _axes = 1


class MaxPool2d(_Max, nn.MaxPool2d):
    _axes = 2


class MaxPool3d(_Max, nn.MaxPool3d):
    _axes = 3


class MaxUnpool1d(_MaxUnpool, nn.MaxUnpool1d):
    _axes = 1


class MaxUnpool2d(_MaxUnpool, nn.MaxUnpool2d):
    _axes = 2


class MaxUnpool3d(_MaxUnpool, nn.MaxUnpool3d):
    _axes = 3
