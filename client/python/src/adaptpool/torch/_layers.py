"""`torch.nn`'s pooling layers. Each is a subclass that differs in `forward` and a few options."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from adaptpool._spec import Size
from adaptpool.torch import _pooling, _ragged

OPTIONS = "name", "channels_last", "index_dtype"


class _Layer(nn.Module):
    _axes: int
    # A converted layer has only these defaults.
    name: str | None = None
    channels_last = False
    index_dtype: Any = "int64"

    def __init__(self, *args: Any, name: str | None = None, **kwargs: Any) -> None:
        """Takes the arguments of PyTorch's layer. `name` is a label, as in Paddle."""
        super().__init__(*args, **kwargs)
        self.name = name

    def extra_repr(self) -> str:
        own = (key for key in OPTIONS if getattr(self, key) != getattr(_Layer, key))
        return ", ".join([super().extra_repr(), *(f"{key}={getattr(self, key)!r}" for key in own)])

    def __prepare_scriptable__(self) -> None:
        raise RuntimeError("TorchScript cannot compile this layer: call adaptpool.torch.revert")


class _AdaptiveAvg(_Layer):
    def __init__(
        self, output_size: Size, *, channels_last: bool = False, name: str | None = None
    ) -> None:
        """As PyTorch's layer. `channels_last` pools the axes before the last. `name` is a label."""
        super().__init__(output_size, name=name)
        self.channels_last = channels_last

    def forward(self, input: Tensor, mask: Any = None, lengths: Any = None) -> Any:
        """`mask` and `lengths` are those of the function."""
        if mask is not None or lengths is not None or self.channels_last:
            options = mask, lengths, self.channels_last
            return _ragged.adaptive_pool("avg", self._axes, input, self.output_size, *options)
        # The function would hand this to PyTorch too, behind guards that each call must check.
        if is_dynamo_compiling() and self.output_size in (1, (1,) * self._axes):
            return super().forward(input)
        return _pooling.adaptive_pool("avg", self._axes, input, self.output_size)


class _AdaptiveMax(_Layer):
    def __init__(
        self,
        output_size: Size,
        return_indices: bool = False,
        *,
        channels_last: bool = False,
        index_dtype: Any = "int64",
        name: str | None = None,
    ) -> None:
        """As PyTorch's layer. `channels_last` pools the axes before the last. `name` is a label."""
        super().__init__(output_size, return_indices, name=name)
        self.channels_last, self.index_dtype = channels_last, index_dtype

    def forward(self, input: Tensor, mask: Any = None, lengths: Any = None) -> Any:
        """`mask` and `lengths` are those of the function."""
        return _ragged.adaptive_max_pool(
            self._axes,
            input,
            self.output_size,
            self.return_indices,
            mask=mask,
            lengths=lengths,
            channels_last=self.channels_last,
            index_dtype=self.index_dtype,
        )


class _Avg(_Layer):
    def forward(self, input: Tensor) -> Any:
        windows = self.kernel_size, self.stride, self.padding, self.ceil_mode
        divisor = self.divisor_override if self._axes > 1 else None
        return _pooling.avg_pool(self._axes, input, *windows, self.count_include_pad, divisor)


class _Max(_Layer):
    def __init__(self, *args: Any, index_dtype: Any = "int64", **kwargs: Any) -> None:
        """Takes the arguments of PyTorch's layer, and `name`. `index_dtype` is int64 or int32."""
        super().__init__(*args, **kwargs)
        self.index_dtype = index_dtype

    def forward(self, input: Tensor) -> Any:
        windows = self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        return _pooling.max_pool(
            self._axes, input, *windows, self.return_indices, index_dtype=self.index_dtype
        )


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
