"""Two ways to make an existing model pool with adaptpool."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.overrides import TorchFunctionMode

from adaptpool.torch import _layers, _pooling, functional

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


def _interpolate(
    input: Any, size: Any = None, scale_factor: Any = None, mode: str = "nearest", **options: Any
) -> Any:
    """Its area mode is an adaptive average, which PyTorch calls out of the override's sight."""
    axes = input.ndim - 2
    is_valid = (
        1 <= axes <= 3 and (size is None) != (scale_factor is None) and not any(options.values())
    )
    if mode != "area" or not is_valid:
        return torch.nn.functional.interpolate(input, size, scale_factor, mode, **options)
    if size is None:
        scales = zip(input.shape[2:], _pooling.per_axis(scale_factor, axes), strict=True)
        size = [torch.sym_int(length * scale) for length, scale in scales]
    return _pooling.adaptive_pool("avg", axes, input, size)


def _functions() -> dict[Any, Callable[..., Any]]:
    table = {torch.nn.functional.interpolate: _interpolate}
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


def _may_be_recomputed() -> bool:
    """A checkpoint runs its code again outside the override, and must save the same tensors."""
    if torch.compiler.is_compiling():
        return False
    return torch._C._autograd._top_saved_tensors_default_hooks(False) is not None


class override(TorchFunctionMode):
    """Within it, this thread's calls to the pools of `torch.nn.functional` go to adaptpool."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _FUNCTIONS and not _may_be_recomputed():
            func = _FUNCTIONS[func]
        return func(*args, **(kwargs or {}))
