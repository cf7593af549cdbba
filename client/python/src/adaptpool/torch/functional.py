"""The pooling functions of `torch.nn.functional`, and two more for segments and boxes."""

import inspect
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

from adaptpool.torch import _pooling, _ragged
from adaptpool.torch._ragged import roi_pool as roi_pool
from adaptpool.torch._ragged import segment_pool as segment_pool

_Rest = ParamSpec("_Rest")


def _bind(function: Callable[Concatenate[int, _Rest], Any], axes: int) -> Callable[_Rest, Any]:
    def bound(*args: _Rest.args, **kwargs: _Rest.kwargs) -> Any:
        return function(axes, *args, **kwargs)

    name = bound.__name__ = bound.__qualname__ = f"{function.__name__}{axes}d"
    bound.__doc__ = (function.__doc__ or "").format(name=name)
    # Dynamo limits how often it compiles one code object, so each has its own.
    bound.__code__ = bound.__code__.replace(co_name=name)
    _, *parameters = inspect.signature(function).parameters.values()
    vars(bound)["__signature__"] = inspect.Signature(parameters)
    return bound


def _by_axes(function: Callable[Concatenate[int, _Rest], Any]) -> list[Callable[_Rest, Any]]:
    return [_bind(function, axes) for axes in (1, 2, 3)]


adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = _by_axes(_ragged.adaptive_avg_pool)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = _by_axes(_ragged.adaptive_max_pool)
avg_pool1d, avg_pool2d, avg_pool3d = _by_axes(_pooling.avg_pool)
max_pool1d, max_pool2d, max_pool3d = _by_axes(_pooling.max_pool)
max_unpool1d, max_unpool2d, max_unpool3d = _by_axes(_pooling.max_unpool)

__all__ = [name for name in vars() if "pool" in name and not name.startswith("_")]
