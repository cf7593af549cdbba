"""Two ways to make an existing model pool with adaptpool."""

import contextlib
import inspect
import re
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch
from torch import nn
from torch.overrides import TorchFunctionMode, _get_current_function_mode, _pop_mode, _push_mode

from adaptpool.torch import _layers, _pooling, functional
from adaptpool.torch._export import is_exporting

ModuleT = TypeVar("ModuleT", bound=nn.Module)

_NAMES = [name for name in vars(functional) if re.fullmatch(r"\w+pool\dd", name)]
_OURS = {getattr(nn, name): ours for name, ours in vars(_layers).items() if name[-2:-1].isdigit()}
_PYTORCHS = {ours: theirs for theirs, ours in _OURS.items()}
_HOOK_ID = -1  # PyTorch counts its own from 0.
# The functions that PyTorch's exporters get wrong.
_MISEXPORTED = re.compile(r"_?(adaptive_(avg|max)|avg)_pool\dd\w*|interpolate|upsample")


def _with_indices(function: Callable[..., Any], count: int, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's `*_with_indices` functions take `return_indices`, and pay it no heed."""
    return function(*args[:count], **{**kwargs, "return_indices": True})


def _scaled(length: Any, scale: float) -> Any:
    if isinstance(length, torch.Tensor):  # As TorchScript traces it.
        return (length.double() * scale).long()
    return torch.sym_int(length * scale)


def _interpolate(
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Any:
    """Its area mode is an adaptive average, which PyTorch calls out of the override's sight."""
    axes = input.ndim - 2 if mode == "area" and isinstance(input, torch.Tensor) else 0
    given = scale_factor if size is None else size
    is_valid = (
        1 <= axes <= 3
        and (size is None) != (scale_factor is None)
        and (not isinstance(given, (list, tuple)) or len(given) == axes)
        and align_corners is None
        and not (antialias or (recompute_scale_factor and size is not None))
    )
    if not is_valid or (torch.jit.is_tracing() and not is_exporting()):
        options = align_corners, recompute_scale_factor, antialias
        return nn.functional.interpolate(input, size, scale_factor, mode, *options)
    if size is None:
        scales = _pooling.per_axis(scale_factor, axes)
        size = [_scaled(input.shape[2 + i], scale) for i, scale in enumerate(scales)]
    return _pooling.adaptive_pool("avg", axes, input, size)


def _tables() -> tuple[dict[Any, Any], dict[Any, Any]]:
    """Our functions for those of `torch.nn.functional`, and for the operators beneath them."""
    functions: dict[Any, Any] = {nn.functional.interpolate: _interpolate}
    operators = {}
    for name in _NAMES:
        ours = functions[getattr(nn.functional, name)] = getattr(functional, name)
        if twin := getattr(nn.functional, f"{name}_with_indices", None):
            ours = functions[twin] = partial(_with_indices, ours, 2 if "adaptive" in name else 6)
        for home in (torch, torch._C._nn, torch.ops.aten) if _MISEXPORTED.match(name) else ():
            for operator in filter(None, (getattr(home, n, None) for n in (name, f"_{name}"))):
                operators[operator] = operators[getattr(operator, "default", operator)] = ours
    return functions, operators


_FUNCTIONS, _OPERATORS = _tables()


def _may_be_recomputed() -> bool:
    """A checkpoint runs its code again outside the override, and must save the same tensors."""
    if torch.compiler.is_compiling():
        return False
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks("a checkpoint's hooks are in use"):
            return False
    except RuntimeError:
        return True


def _route(function: Any) -> Any:
    if function in _FUNCTIONS and (is_exporting() or not _may_be_recomputed()):
        return _FUNCTIONS[function]
    return _OPERATORS[function] if function in _OPERATORS and is_exporting() else function


def _call_outside_override(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
    """Attention gives up its fast path under any mode, so the override steps aside."""
    is_inference = not (module.training or torch.compiler.is_compiling() or is_exporting())
    if is_inference and isinstance(_get_current_function_mode(), override):
        with torch.overrides._pop_mode_temporarily():
            return _call_outside_override(module, *args, **kwargs)
    return nn.Module._call_impl(module, *args, **kwargs)


class override(TorchFunctionMode):
    """Within it, this thread's calls to the pools of `torch.nn.functional` go to adaptpool."""

    def __init__(self) -> None:
        super().__init__()
        if not torch.compiler.is_compiling():
            for kind in (nn.MultiheadAttention, nn.TransformerEncoderLayer, nn.TransformerEncoder):
                kind._call_impl = _call_outside_override

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _route(func)(*args, **(kwargs or {}))


class _ExportOverride(TorchFunctionMode):
    """It stands in for the mode at the top of the stack, which is the exporter's if there is one.

    A failed export runs no closing hook, but pops as many modes as it pushed, and so this one.
    """

    def __init__(self) -> None:
        self.displaced = [_pop_mode()] if torch._C._len_torch_function_stack() else []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for mode in self.displaced:
            _push_mode(mode)
        try:
            return _route(func)(*args, **(kwargs or {}))
        finally:
            for _ in self.displaced:
                _pop_mode()


# Pickles of converted models name this class and the two hooks below.
class _Hooks(OrderedDict[int, Any]):
    """A module's hooks. With only ours, it seems empty outside an export, so calls stay quick."""

    def __bool__(self) -> bool:
        return len(self) > (_HOOK_ID in self) or is_exporting()


def _begin_export(_module: nn.Module, _inputs: Any) -> None:
    if is_exporting():
        _push_mode(_ExportOverride())


def _end_export(_module: nn.Module, _inputs: Any, _output: Any) -> None:
    # Another thread may have begun an export, so only the stack says whether this call did.
    if type(_get_current_function_mode()) is _ExportOverride:
        for mode in _pop_mode().displaced:
            _push_mode(mode)


# Dynamo would compile each of these as a frame of its own, whose guards cost microseconds a call.
with contextlib.suppress(AttributeError):
    _frames = torch._C._dynamo.eval_frame
    _skip = _frames._FrameExecStrategy(_frames._FrameAction.SKIP, _frames._FrameAction.SKIP)
    for _hook in (_Hooks.__bool__, _begin_export, _end_export):
        _frames.set_code_exec_strategy(_hook.__code__, _skip)


def _hook_graph(graph: torch.fx.Graph) -> None:
    """An exporter runs a GraphModule node by node, and so passes over its hooks."""
    nodes = [node for node in graph.nodes if node.op != "placeholder"]
    for node, hook, count in ((nodes[0], _begin_export, 2), (nodes[-1], _end_export, 3)):
        with graph.inserting_before(node):
            graph.call_function(torch.fx.node.has_side_effect(hook), (None,) * count)


def _names_a_pool(module: nn.Module) -> bool:
    """Whether a method of its own calls a function that an exporter gets wrong."""
    if isinstance(module, nn.Upsample):
        return bool(module.mode == "area")
    methods = [each for kind in type(module).__mro__[:-2] for each in vars(kind).values()]
    codes = [inspect.unwrap(each).__code__ for each in methods if inspect.isfunction(each)]
    names = (name for code in codes for name in code.co_names)
    return type(module) not in _PYTORCHS and any(map(_MISEXPORTED.fullmatch, names))


def convert(model: ModuleT) -> ModuleT:
    """Makes the model's pooling layers adaptpool's, in place, and returns the model.

    Each stays the same object, with its hooks. A subclass of such a layer is left as it is. While
    the model is exported, and only then, it runs as under `override`.
    """
    modules = list(revert(model).modules())
    has_own_code = not all(type(each).__module__.startswith("torch.nn.") for each in modules)
    for module in modules:
        if type(module) in _OURS:
            module.__class__ = _OURS[type(module)]
        # Hooks slow each call a little, so of the parts that may be exported alone, few get one.
        may_pool = (module is model and has_own_code) or _names_a_pool(module)
        if may_pool and not isinstance(module, torch.jit.ScriptModule):
            for name, hook in (
                ("_forward_pre_hooks", _begin_export),
                ("_forward_hooks", _end_export),
            ):
                # The handles of a user's hooks refer to their dictionary, which must then stay.
                vars(module)[name] = vars(module)[name] or _Hooks()
                vars(module)[name][_HOOK_ID] = hook
            module._forward_pre_hooks.move_to_end(_HOOK_ID, last=False)
            module._forward_hooks_always_called[_HOOK_ID] = True
    if isinstance(model, torch.fx.GraphModule):
        _hook_graph(model.graph)
        model.recompile()
    return model


def revert(model: ModuleT) -> ModuleT:
    """Undoes `convert`, in place, and returns the model, which then needs no adaptpool.

    A layer with `channels_last` or int32 indices stays, since PyTorch's would give other results.
    """
    for module in model.modules():
        if (
            type(module) in _PYTORCHS
            and not module.channels_last
            and "64" in str(module.index_dtype)
        ):
            module.__class__ = _PYTORCHS[type(module)]
        for name in ("_forward_pre_hooks", "_forward_hooks", "_forward_hooks_always_called"):
            if (hooks := getattr(module, name)).pop(_HOOK_ID, None) and len(hooks) == 0:
                setattr(module, name, OrderedDict())
        if isinstance(module, torch.fx.GraphModule):
            for node in [n for n in module.graph.nodes if n.target in (_begin_export, _end_export)]:
                module.graph.erase_node(node)
                module.recompile()
    return model
