"""The engine's operations as PyTorch operators, with their derivatives.

Compilers and tracers see the operators. Their derivatives are `autograd.Function`s, since those of
`torch.library.custom_op` have no forward mode, and give zeros under `torch.func.jvp`.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.utils._pytree import tree_map

from adaptpool import _local
from adaptpool.torch import _native
from adaptpool.torch._native import Pooling

# Saved programs name these, so they may only be added to.
_POOLING = (
    "str reduction, SymInt[] output_size, int[] kernel, int[] stride, int[] padding, "
    "int[] dilation, bool ceil_mode, bool count_padding, bool channels_last, int? axis=None, "
    "Tensor? mask=None, Tensor? lengths=None, Tensor? offsets=None, Tensor? spans=None, "
    "Tensor? regions=None, float spatial_scale=1.0"
)
_library = torch.library.Library("adaptpool", "DEF")
_FUNCTIONS: dict[Any, Any] = {}  # By their operators.


def _run(operator: Any, *arguments: Any) -> Any:
    # torch.func has to meet the Function first, and a compiler cannot look into it.
    if torch.compiler.is_compiling():
        return operator(*arguments)
    return _FUNCTIONS[operator].apply(operator, *arguments)


def _pool_linearly(cells: Tensor, indices: Tensor | None, pooling: Pooling) -> Tensor:
    """A pool as the linear map that it is once its indices are known."""
    if indices is None or not pooling.picks():
        return pool(cells, False, *pooling)[0]
    first = cells.ndim + pooling.first_axis()
    rest = first + pooling.axes()
    # Forward mode is off inside a `jvp`, where it would drop the tangent of an outer one.
    with torch.autograd.forward_ad._set_fwd_grad_enabled(True):
        cells, places = (
            each.reshape(*each.shape[:first], math.prod(each.shape[first:rest]), *each.shape[rest:])
            for each in (cells, indices.clamp(min=0))
        )
        if pooling.regions is None:
            picked = cells.gather(first, places)
        else:
            images = pooling.regions[:, :1, None].long()
            picked = cells[images, torch.arange(cells.shape[1])[:, None], places]
        return torch.where(indices < 0, 0, picked.reshape(indices.shape))


def _batch_first(size: int, argument: Any, dim: Any) -> Any:
    if not isinstance(argument, Tensor):
        return argument
    return argument.expand(size, *argument.shape) if dim is None else argument.movedim(dim, 0)


def _save(ctx: Any, *values: Any) -> None:
    """The tensors among them go to autograd, which notices if one is changed."""
    ctx.constants = [None if isinstance(each, Tensor) else each for each in values]
    tensors = [each if isinstance(each, Tensor) else None for each in values]
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


def _saved(ctx: Any) -> list[Any]:
    pairs = zip(ctx.constants, ctx.saved_tensors, strict=True)
    return [constant if tensor is None else tensor for constant, tensor in pairs]


class _Operator(torch.autograd.Function):
    """Its arguments are an operator, and then that operator's."""

    @staticmethod
    def forward(operator: Any, *arguments: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*arguments)

    @staticmethod
    def vmap(info: Any, dims: Sequence[Any], *arguments: Any) -> tuple[Any, Any]:
        batched = list(map(partial(_batch_first, info.batch_size), arguments, dims))
        # The engine takes any number of leading axes, unless a tensor of the pooling names axis 0.
        if not any(isinstance(field, Tensor) for field in arguments[3:]):
            # Indices that were not asked for are empty, and have no batch.
            return _run(*batched), (0, None) if arguments[2] is False else 0
        results = [
            _run(*(each[i] if isinstance(each, Tensor) else each for each in batched))
            for i in range(info.batch_size)
        ]
        return tree_map(lambda *items: torch.stack(items), *results), 0


class _Pool(_Operator):
    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        _, input, ctx.saves, *fields = inputs
        pooling = Pooling(*fields)
        ctx.size = pooling.pooled_shape(input)
        ctx.mark_non_differentiable(output[1])
        ctx.set_materialize_grads(False)
        # A graph that was traced without gradients has no indices, and finds them when asked.
        _save(ctx, output[1] if ctx.saves else input if pooling.picks() else None, *fields)

    @staticmethod
    def _restore(ctx: Any) -> tuple[Tensor | None, Pooling]:
        saved, *fields = _saved(ctx)
        if saved is not None and not ctx.saves:
            saved = pool(saved, True, *fields)[1]
        return saved, Pooling(*fields)

    @staticmethod
    def backward(ctx: Any, output: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
        if output is not None:
            saved, pooling = _Pool._restore(ctx)
            output = gradient(output, saved, ctx.size, *pooling)
        return None, output, *[None] * len(ctx.constants)

    @staticmethod
    def jvp(ctx: Any, _operator: None, tangent: Tensor, *_: None) -> tuple[Tensor, None]:
        return _pool_linearly(tangent, *_Pool._restore(ctx)), None


def _spread_pooling(size: Sequence[int], *fields: Any) -> Pooling:
    """What a gradient or an unpooling undoes. The latter's one field is `channels_last`."""
    return Pooling(*fields) if fields[1:] else Pooling("max", size, channels_last=fields[0])


class _Spread(_Operator):
    """A gradient or an unpooling. Each is linear, and its own gradient is a pool."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.operator, _, *rest = inputs
        _save(ctx, *rest)

    @staticmethod
    def backward(ctx: Any, cells: Tensor) -> tuple[Tensor | None, ...]:
        indices, *rest = _saved(ctx)
        output = _pool_linearly(cells, indices, _spread_pooling(*rest))
        return None, output, *[None] * len(ctx.constants)

    @staticmethod
    def jvp(ctx: Any, _operator: None, tangent: Tensor, *_: None) -> Any:
        return _run(ctx.operator, tangent, *_saved(ctx))


class _Recorded(torch.autograd.Function):
    """A job in plain eager autograd. This older form of Function takes half the time to apply.

    It saves the tensors that `_Pool` does, since a checkpoint may run one in place of the other.
    """

    @staticmethod
    def forward(ctx: Any, input: Tensor, call: tuple[Any, Sequence[int], Pooling, Any]) -> Any:
        job, _, pooling, tensors = ctx.call = call
        results, saved = job.run(input, None, _native.entries(pooling.mask)), None
        if type(results) is tuple:
            ctx.mark_non_differentiable(saved := results[1])
            ctx.set_materialize_grads(False)
        ctx.save_for_backward(saved, *tensors)
        return results

    @staticmethod
    def backward(ctx: Any, output: Tensor | None, *_: None) -> tuple[Tensor | None, None]:
        job, size, pooling, _tensors = ctx.call
        saved = ctx.saved_tensors[0]
        if output is None:
            return None, None
        # Compiled autograd traces this method, and cannot call the job.
        if torch.is_grad_enabled() or is_dynamo_compiling() or not _local.engine.is_plain(output):
            return gradient(output, saved, size, *pooling), None
        layout = pooling.axes(), pooling.channels_last
        if saved is not None:  # A hook on saved tensors may have changed its layout.
            saved = _native.dense(saved, *layout)
        return job.backward(
            _native.dense(output, *layout), saved, _native.entries(pooling.mask)
        ), None


_record = super(torch.autograd.Function, _Recorded).apply


def eager_job(input: Tensor, pooling: Pooling, return_indices: bool) -> tuple[Any, bool]:
    """The job for a plain eager call, and whether autograd must record it."""
    records = input.requires_grad and torch.is_grad_enabled()
    saves = bool(return_indices or (records and pooling.needs_saving()))
    return _native.job(input.dtype, input.shape, saves, pooling), records


def recorded(job: Any, size: Sequence[int], pooling: Pooling, return_indices: bool) -> Any:
    """What runs the job on a tensor whose gradient is needed, if nothing else follows that."""
    call = job, size, pooling, pooling.tensors()
    if pooling.needs_saving() and not return_indices:
        return lambda input: _record(input, call)[0]
    return lambda input: _record(input, call)


def _fake_pool(input: Tensor, saves: bool, *fields: Any) -> tuple[Tensor, Tensor]:
    pooling = Pooling(*fields)
    shape = pooling.output_shape(input.shape)
    strides = _native.strides(shape, pooling.axes(), pooling.channels_last)
    output = input.new_empty_strided(shape, strides)
    indices = (shape, strides) if saves else ([0], [1])
    return output, input.new_empty_strided(*indices, dtype=torch.int64)


def _fake_spread(input: Tensor, _: Tensor | None, size: Sequence[int], *rest: Any) -> Tensor:
    pooling, shape = _spread_pooling(size, *rest), [*input.shape[: -len(size)], *size]
    return input.new_empty_strided(
        shape, _native.strides(shape, pooling.axes(), pooling.channels_last)
    )


def as_pytorchs(error: ValueError) -> RuntimeError:
    """The engine's error as an operator of PyTorch's would raise it, with no word of specs."""
    return RuntimeError(str(error).replace("specs[0].", "").replace("spans[0][", "spans["))


def _define(schema: str, function: Any = _Spread, fake: Any = _fake_spread) -> Callable[..., Any]:
    name = _library.define(schema, tags=[torch.Tag.pt2_compliant_tag])

    def run(*arguments: Any) -> Any:
        try:
            return getattr(_native, name)(*arguments)
        except ValueError as error:
            raise as_pytorchs(error) from None

    operator = getattr(torch.ops.adaptpool, name).default
    _FUNCTIONS[operator] = function
    _library.impl(name, run, "CPU")
    _library.impl(name, partial(function.apply, operator), "Autograd")
    torch.library.register_fake(f"adaptpool::{name}", fake, lib=_library)
    return partial(_run, operator)


# For an avg, `with_indices` and `indices` stand for the counts, which its gradient divides by.
pool = _define(
    f"pool(Tensor input, bool with_indices, {_POOLING}) -> (Tensor, Tensor)", _Pool, _fake_pool
)
gradient = _define(f"gradient(Tensor output, Tensor? indices, SymInt[] size, {_POOLING}) -> Tensor")
unpool = _define(
    "unpool(Tensor input, Tensor indices, SymInt[] size, bool channels_last) -> Tensor"
)
