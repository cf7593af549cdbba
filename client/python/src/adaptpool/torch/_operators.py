"""The engine's operations as PyTorch operators, with their derivatives.

Compilers and tracers see the operators. Their derivatives are `autograd.Function`s, since those of
`torch.library.custom_op` have no forward mode, and give zeros under `torch.func.jvp`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from adaptpool import _local
from adaptpool.torch import _native
from adaptpool.torch._native import Pooling

_POOLING = (
    "str reduction, SymInt[] output_size, int[] kernel, int[] stride, int[] padding, "
    "int[] dilation, bool ceil_mode, bool count_padding, bool channels_last"
)
_library = torch.library.Library("adaptpool", "DEF")
_FUNCTIONS: dict[Any, Any] = {}  # By their operators.


def _run(operator: Any, *arguments: Any) -> Any:
    # torch.func has to meet the Function first, and a compiler cannot look into it.
    if torch.compiler.is_compiling():
        return operator(*arguments)
    return _FUNCTIONS[operator].apply(operator, *arguments)


def _pool_linearly(cells: Tensor, indices: Tensor | None, axes: int, fields: Any) -> Tensor:
    """A pool as the linear map that it is once its indices are known."""
    if indices is None:
        return pool(cells, False, *fields)[0]
    rows = *indices.shape[:-axes], -1
    # Forward mode is off inside a `jvp`, where it would drop the tangent of an outer one.
    with torch.autograd.forward_ad._set_fwd_grad_enabled(True):
        return cells.reshape(rows).gather(-1, indices.reshape(rows)).view(indices.shape)


def _batch_first(size: int, argument: Any, dim: Any) -> Any:
    """The engine takes any number of leading axes, so vmap's is just one more."""
    if not isinstance(argument, Tensor):
        return argument
    return argument.expand(size, *argument.shape) if dim is None else argument.movedim(dim, 0)


def _save(ctx: Any, tensor: Tensor | None) -> None:
    ctx.save_for_backward(tensor)
    ctx.save_for_forward(tensor)


class _Operator(torch.autograd.Function):
    """Its arguments are an operator, and then that operator's."""

    @staticmethod
    def forward(operator: Any, *arguments: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*arguments)

    @staticmethod
    def vmap(info: Any, dims: Sequence[Any], *arguments: Any) -> tuple[Any, Any]:
        results = _run(*map(partial(_batch_first, info.batch_size), arguments, dims))
        # Indices that were not asked for are empty, and have no batch.
        return results, (0, None) if arguments[2] is False else 0


class _Pool(_Operator):
    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        _, input, ctx.with_indices, *ctx.fields = inputs
        pooling = Pooling(*ctx.fields)
        ctx.size = input.shape[-pooling.axes() :]
        ctx.mark_non_differentiable(output[1])
        ctx.set_materialize_grads(False)
        # A graph that was traced without gradients has no indices, and finds them when asked.
        _save(ctx, None if pooling.reduction != "max" else output[1] if ctx.with_indices else input)

    @staticmethod
    def _indices(ctx: Any) -> Tensor | None:
        (saved,) = ctx.saved_tensors
        return saved if saved is None or ctx.with_indices else pool(saved, True, *ctx.fields)[1]

    @staticmethod
    def backward(ctx: Any, output: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
        if output is not None:
            output = gradient(output, _Pool._indices(ctx), ctx.size, *ctx.fields)
        return None, output, None, *[None] * len(ctx.fields)

    @staticmethod
    def jvp(ctx: Any, _operator: None, tangent: Tensor, *_: None) -> tuple[Tensor, None]:
        return _pool_linearly(tangent, _Pool._indices(ctx), len(ctx.size), ctx.fields), None


class _Spread(_Operator):
    """A gradient or an unpooling. Each is linear, and its own gradient is a pool."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.operator, _, indices, ctx.size, *ctx.fields = inputs
        _save(ctx, indices)

    @staticmethod
    def backward(ctx: Any, cells: Tensor) -> tuple[Tensor | None, ...]:
        output = _pool_linearly(cells, ctx.saved_tensors[0], len(ctx.size), ctx.fields)
        return None, output, None, None, *[None] * len(ctx.fields)

    @staticmethod
    def jvp(ctx: Any, _operator: None, tangent: Tensor, *_: None) -> Any:
        return _run(ctx.operator, tangent, *ctx.saved_tensors, ctx.size, *ctx.fields)


class _Recorded(torch.autograd.Function):
    """A job in plain eager autograd. This older form of Function takes half the time to apply."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, call: tuple[Any, Sequence[int], Pooling]) -> Any:
        ctx.call = call
        results = call[0].run(input)
        if type(results) is tuple:
            ctx.mark_non_differentiable(results[1])
            ctx.set_materialize_grads(False)
            ctx.save_for_backward(results[1])
        return results

    @staticmethod
    def backward(ctx: Any, output: Tensor | None, *_: None) -> tuple[Tensor | None, None]:
        job, size, pooling = ctx.call
        (indices,) = ctx.saved_tensors or (None,)
        if output is None:
            return None, None
        # Compiled autograd traces this method, and cannot call the job.
        if torch.is_grad_enabled() or is_dynamo_compiling() or not _local.engine.is_plain(output):
            return gradient(output, indices, size, *pooling), None
        if indices is not None:  # A hook on saved tensors may have changed its layout.
            indices = _native.dense(indices, len(size), pooling.channels_last)
        return job.backward(_native.dense(output, len(size), pooling.channels_last), indices), None


def recorded(job: Any, size: Sequence[int], pooling: Pooling, drops_indices: bool) -> Any:
    """What runs the job on a tensor whose gradient is needed, if nothing else follows that."""
    apply, call = super(torch.autograd.Function, _Recorded).apply, (job, size, pooling)
    if drops_indices:
        return lambda input: apply(input, call)[0]
    return lambda input: apply(input, call)


def _fake_pool(input: Tensor, with_indices: bool, *fields: Any) -> tuple[Tensor, Tensor]:
    pooling = Pooling(*fields)
    shape = pooling.output_shape(input.shape)
    strides = _native.strides(shape, pooling.axes(), pooling.channels_last)
    output = input.new_empty_strided(shape, strides)
    indices = (shape, strides) if with_indices else ([0], [1])
    return output, input.new_empty_strided(*indices, dtype=torch.int64)


def _fake_spread(input: Tensor, _: Tensor | None, size: Sequence[int], *rest: Any) -> Tensor:
    """The last argument is `channels_last`."""
    shape = [*input.shape[: -len(size)], *size]
    return input.new_empty_strided(shape, _native.strides(shape, len(size), rest[-1]))


def _define(schema: str, function: Any = _Spread, fake: Any = _fake_spread) -> Callable[..., Any]:
    name = _library.define(schema, tags=[torch.Tag.pt2_compliant_tag])

    def run(*arguments: Any) -> Any:
        try:
            return getattr(_native, name)(*arguments)
        except ValueError as error:  # PyTorch's operators raise RuntimeError.
            raise RuntimeError(str(error).replace("specs[0].", "")) from None

    operator = getattr(torch.ops.adaptpool, name).default
    _FUNCTIONS[operator] = function
    _library.impl(name, run, "CPU")
    _library.impl(name, partial(function.apply, operator), "Autograd")
    torch.library.register_fake(f"adaptpool::{name}", fake, lib=_library)
    return partial(_run, operator)


pool = _define(
    f"pool(Tensor input, bool with_indices, {_POOLING}) -> (Tensor, Tensor)", _Pool, _fake_pool
)
gradient = _define(f"gradient(Tensor output, Tensor? indices, SymInt[] size, {_POOLING}) -> Tensor")
unpool = _define(
    "unpool(Tensor input, Tensor indices, SymInt[] size, bool channels_last) -> Tensor"
)
