"""`torch.nn`'s pooling layers. Each is a subclass that differs in `forward` and a few options."""

import inspect
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from adaptpool.torch import _pooling, _ragged

_OPTIONS = {
    "name": "A label, as in Paddle.",
    "channels_last": "Pool the axes before the last one.",
    "index_dtype": "int64 or int32.",
}


class _Layer(nn.Module):
    _axes: int
    _options: tuple[str, ...] = ("name",)
    # A converted layer has only these defaults.
    name: str | None = None
    channels_last = False
    index_dtype: Any = "int64"

    def __init_subclass__(cls) -> None:
        """Gives each of the layers below PyTorch's constructor, with its options added."""
        super().__init_subclass__()
        if cls.__module__ != __name__ or "_axes" not in vars(cls):
            return
        theirs, options = getattr(nn, cls.__name__).__init__, cls._options

        def __init__(self: _Layer, *args: Any, **kwargs: Any) -> None:
            own = {key: kwargs.pop(key) for key in options if key in kwargs}
            theirs(self, *args, **kwargs)
            self.__dict__.update(own)

        kind = inspect.Parameter.KEYWORD_ONLY
        added = [inspect.Parameter(key, kind, default=getattr(cls, key)) for key in options]
        parameters = [*inspect.signature(theirs).parameters.values(), *added]
        vars(__init__)["__signature__"] = inspect.Signature(parameters)
        cls.__init__ = __init__  # type: ignore[assignment, method-assign]
        lines = (f"\n    {key}: {_OPTIONS[key]}" for key in options)
        cls.__doc__ = f"As `torch.nn.{cls.__name__}`, with more options.\n\nArgs:{''.join(lines)}"

    def extra_repr(self) -> str:
        own = (key for key in _OPTIONS if getattr(self, key) != getattr(_Layer, key))
        return ", ".join([super().extra_repr(), *(f"{key}={getattr(self, key)!r}" for key in own)])

    def __prepare_scriptable__(self) -> None:
        raise RuntimeError("TorchScript cannot compile this layer: call adaptpool.torch.revert")


class _AdaptiveAvg(_Layer):
    _options = "name", "channels_last"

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
    _options = "name", "channels_last", "index_dtype"

    def forward(self, input: Tensor, mask: Any = None, lengths: Any = None) -> Any:
        """`mask` and `lengths` are those of the function."""
        options = mask, lengths, self.channels_last, self.return_indices, self.index_dtype
        return _ragged.adaptive_pool("max", self._axes, input, self.output_size, *options)


class _Avg(_Layer):
    def forward(self, input: Tensor) -> Any:
        windows = self.kernel_size, self.stride, self.padding, self.ceil_mode
        divisor = self.divisor_override if self._axes > 1 else None
        return _pooling.avg_pool(self._axes, input, *windows, self.count_include_pad, divisor)


class _Max(_Layer):
    _options = "name", "index_dtype"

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
