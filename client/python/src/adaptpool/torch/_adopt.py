"""Two ways to make an existing model pool with adaptpool."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.overrides import TorchFunctionMode

from adaptpool.torch import _layers, functional

ModuleT = TypeVar("ModuleT", bound=torch.nn.Module)

_LAYERS = {
    getattr(torch.nn, name): layer
    for name, layer in vars(_layers).items()
    if name[-2:] in ("1d", "2d", "3d")
}


def _with_indices(function: Callable[..., Any], arguments: int) -> Callable[..., Any]:
    """PyTorch's `*_with_indices` functions take `return_indices`, and pay it no heed."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args[:arguments], **{**kwargs, "return_indices": True})

    return call


def _functions() -> dict[Any, Callable[..., Any]]:
    table = {}
    for name, ours in vars(functional).items():
        if name[-2:] in ("1d", "2d", "3d"):
            table[getattr(torch.nn.functional, name)] = ours
            if twin := getattr(torch.nn.functional, f"{name}_with_indices", None):
                table[twin] = _with_indices(ours, 2 if name.startswith("adaptive") else 6)
    return table


_FUNCTIONS = _functions()


def convert(model: ModuleT) -> ModuleT:
    """Makes the model's pooling layers adaptpool's, in place, and returns the model.

    Each stays the same object, with its hooks. A subclass of such a layer is left as it is.
    """
    for module in model.modules():
        if type(module) in _LAYERS:
            module.__class__ = _LAYERS[type(module)]
    return model


class override(TorchFunctionMode):
    """Within it, this thread's calls to the pools of `torch.nn.functional` go to adaptpool."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _FUNCTIONS.get(func, func)(*args, **(kwargs or {}))
