"""The engine's operations as PyTorch operators, with their derivatives.

Compilers and tracers see the operators. Their derivatives are `autograd.Function`s, since those of
`torch.library.custom_op` have no forward mode, and give zeros under `torch.func.jvp`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from adaptpool import _local
from adaptpool.torch import _native
from adaptpool.torch._native import Pooling

_POOLING = (
    "str reduction, SymInt[] output_size, int[] kernel, int[] stride, int[] padding, "
    "int[] dilation, bool ceil_mode, bool count_padding, bool channels_last"
)
_library = torch.library.Library("adaptpool", "DEF")


def _below_autograd(operator: Callable[..., Any], *arguments: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return operator(*arguments)


def _take(cells: Tensor, indices: Tensor, axes: int) -> Tensor:
    """The cell at each index."""
    rows = *indices.shape[:-axes], -1
    # Forward mode is off inside a `jvp`, where it would drop the tangent of an outer one.
    with torch.autograd.forward_ad._set_fwd_grad_enabled(True):
        return cells.reshape(rows).gather(-1, indices.reshape(rows)).view(indices.shape)


def _pool_linearly(cells: Tensor, indices: Tensor | None, fields: Sequence[Any]) -> Tensor:
    """A pool as the linear map that it is once its indices are known."""
    if indices is not None:
        return _take(cells, indices, Pooling(*fields).axes())
    return pool(cells, False, *fields)[0]


def _batch_first(size: int, dims: Sequence[Any], *tensors: Tensor | None) -> list[Any]:
    """The engine takes any number of leading axes, so vmap's is just one more."""
    return [
        None if x is None else x.expand(size, *x.shape) if dim is None else x.movedim(dim, 0)
        for x, dim in zip(tensors, dims, strict=False)
    ]


def _save(ctx: Any, tensor: Tensor | None) -> None:
    ctx.save_for_backward(tensor)
    ctx.save_for_forward(tensor)


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(*arguments: Any) -> Any:
        return _below_autograd(torch.ops.adaptpool.pool.default, *arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        input, ctx.with_indices, *ctx.fields = inputs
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
        input = (
            None if output is None else gradient(output, _Pool._indices(ctx), ctx.size, *ctx.fields)
        )
        return input, None, *[None] * len(ctx.fields)

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: None) -> tuple[Tensor, None]:
        return _pool_linearly(tangent, _Pool._indices(ctx), ctx.fields), None

    @staticmethod
    def vmap(info: Any, dims: Sequence[Any], input: Tensor, *rest: Any) -> tuple[Any, Any]:
        return pool(*_batch_first(info.batch_size, dims, input), *rest), (0, 0 if rest[0] else None)


class _Gradient(torch.autograd.Function):
    @staticmethod
    def forward(*arguments: Any) -> Any:
        return _below_autograd(torch.ops.adaptpool.gradient.default, *arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _, indices, ctx.size, *ctx.fields = inputs
        _save(ctx, indices)

    @staticmethod
    def backward(ctx: Any, cells: Tensor) -> tuple[Tensor | None, ...]:
        output = _pool_linearly(cells, ctx.saved_tensors[0], ctx.fields)
        return output, None, None, *[None] * len(ctx.fields)

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: None) -> Any:
        return gradient(tangent, *ctx.saved_tensors, ctx.size, *ctx.fields)

    @staticmethod
    def vmap(info: Any, dims: Sequence[Any], *arguments: Any) -> tuple[Any, int]:
        return gradient(*_batch_first(info.batch_size, dims, *arguments[:2]), *arguments[2:]), 0


class _Unpool(torch.autograd.Function):
    @staticmethod
    def forward(*arguments: Any) -> Any:
        return _below_autograd(torch.ops.adaptpool.unpool.default, *arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _, indices, ctx.size, ctx.channels_last = inputs
        _save(ctx, indices)

    @staticmethod
    def backward(ctx: Any, cells: Tensor) -> tuple[Tensor | None, ...]:
        return _take(cells, ctx.saved_tensors[0], len(ctx.size)), None, None, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: None) -> Any:
        return unpool(tangent, *ctx.saved_tensors, ctx.size, ctx.channels_last)

    @staticmethod
    def vmap(info: Any, dims: Sequence[Any], *arguments: Any) -> tuple[Any, int]:
        return unpool(*_batch_first(info.batch_size, dims, *arguments[:2]), *arguments[2:]), 0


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
        if torch.is_grad_enabled() or not _local.engine.is_plain(output):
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
    indices = (shape, strides) if with_indices else ([0], [1])
    return input.new_empty_strided(shape, strides), input.new_empty_strided(
        *indices, dtype=torch.int64
    )


def _fake_unpool(input: Tensor, _: Tensor | None, size: Sequence[int], *rest: Any) -> Tensor:
    """It serves the gradient too, whose last argument is also `channels_last`."""
    shape = [*input.shape[: -len(size)], *size]
    return input.new_empty_strided(shape, _native.strides(shape, len(size), rest[-1]))


def _define(schema: str, function: Any, fake: Callable[..., Any]) -> Callable[..., Any]:
    name = _library.define(schema, tags=[torch.Tag.pt2_compliant_tag])

    def run(*arguments: Any) -> Any:
        try:
            return getattr(_native, name)(*arguments)
        except ValueError as error:  # PyTorch's operators raise RuntimeError.
            raise RuntimeError(str(error).replace("specs[0].", "")) from None

    _library.impl(name, run, "CPU")
    _library.impl(name, function.apply, "Autograd")
    torch.library.register_fake(f"adaptpool::{name}", fake, lib=_library)
    operator = getattr(torch.ops.adaptpool, name).default

    def call(*arguments: Any) -> Any:
        # torch.func has to meet the Function first, and a compiler cannot look into it.
        if torch.compiler.is_compiling():
            return operator(*arguments)
        return function.apply(*arguments)

    return call


pool = _define(
    f"pool(Tensor input, bool with_indices, {_POOLING}) -> (Tensor, Tensor)", _Pool, _fake_pool
)
gradient = _define(
    f"gradient(Tensor output, Tensor? indices, SymInt[] size, {_POOLING}) -> Tensor",
    _Gradient,
    _fake_unpool,
)
unpool = _define(
    "unpool(Tensor input, Tensor indices, SymInt[] size, bool channels_last) -> Tensor",
    _Unpool,
    _fake_unpool,
)
