"""The engine's three operations on real CPU tensors, and the shapes that they give."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from adaptpool import _local

DTYPES = {getattr(torch, name): name for name in ("float16", "bfloat16", "float32", "float64")}

_local.meet_pytorch()


class Pooling(NamedTuple):
    """A pool of the last axes. These are also the last arguments of the operators.

    The compiler of PyTorch 2.7 can trace neither a property nor a slice of a named tuple.
    """

    reduction: str
    output_size: Sequence[int]  # Empty for a fixed pool.
    kernel: Sequence[int] = ()
    stride: Sequence[int] = ()
    padding: Sequence[int] = ()
    dilation: Sequence[int] = ()
    ceil_mode: bool = False
    count_padding: bool = False
    # Whether memory has the axis before the pooled ones after them.
    channels_last: bool = False

    def axes(self) -> int:
        return len(self.output_size or self.kernel)

    def output_shape(self, shape: Sequence[int]) -> list[int]:
        """It may be symbolic, so it has no branch on a length."""
        sizes = list(self.output_size)
        for i, kernel in enumerate(self.kernel):
            length, stride, padding = shape[i - self.axes()], self.stride[i], self.padding[i]
            room = length + 2 * padding - (kernel - 1) * self.dilation[i] - 1
            if self.ceil_mode:
                least = min if isinstance(length, Tensor) else torch.sym_min  # As in a trace.
                room = least(room + stride - 1, length + padding - 1)
            sizes.append(room // stride + 1)
        return [*shape[: -self.axes()], *sizes]


def strides(shape: Sequence[int], axes: int, channels_last: bool) -> list[int]:
    in_memory = [*shape[: -axes - 1], *shape[-axes:], shape[-axes - 1]] if channels_last else shape
    steps = [1]
    for length in in_memory[:0:-1]:
        steps.insert(0, steps[0] * length)
    return [*steps[: -axes - 1], steps[-1], *steps[-axes - 1 : -1]] if channels_last else steps


def dense(tensor: Tensor, axes: int, channels_last: bool) -> Tensor:
    """The tensor with the strides of that layout, but for axes of length 1."""
    if not channels_last:
        return tensor.contiguous()
    moved = tensor.movedim(-axes - 1, -1)
    return tensor if moved.is_contiguous() else moved.contiguous().movedim(-1, -axes - 1)


def job(dtype: str, shape: Sequence[int], with_indices: bool, *fields: Any) -> Any:
    """The engine's job for a dense input in the pooling's layout, whose results have that too."""
    pooling = Pooling(*fields)
    spec = pooling._asdict() | {"return_indices": with_indices}
    steps = strides(shape, pooling.axes(), spec.pop("channels_last"))
    steps = [step * getattr(torch, dtype).itemsize for step in steps]
    return _local.engine.Job(
        dtype, shape, steps, [spec], gives_tensors=True, on_pytorchs_threads=True
    )


def pool(input: Tensor, with_indices: bool, *fields: Any) -> tuple[Tensor, Tensor]:
    """The second result is empty unless `with_indices`."""
    layout = Pooling(*fields).axes(), fields[-1]
    kept = _local.engine.kept(job, (DTYPES[input.dtype], input.shape, with_indices, *fields))
    results = kept.run(dense(input, *layout).detach())
    if with_indices:
        return dense(results[0], *layout), dense(results[1], *layout)
    return dense(results, *layout), input.new_empty(0, dtype=torch.int64)


def gradient(output: Tensor, indices: Tensor | None, size: Sequence[int], *fields: Any) -> Tensor:
    """That of an input whose pooled axes have `size`, from that of its `output`."""
    shape = [*output.shape[: -len(size)], *size]
    kept = _local.engine.kept(job, (DTYPES[output.dtype], shape, indices is not None, *fields))
    # With one cell in a plane, the input has no layout for the job to follow.
    layout = len(size), fields[-1] and math.prod(size) > 1
    saved = None if indices is None else dense(indices, *layout).detach()
    return kept.backward(dense(output, *layout).detach(), saved)


def unpool(input: Tensor, indices: Tensor, size: Sequence[int], channels_last: bool) -> Tensor:
    if indices.dtype != torch.int64:
        raise ValueError(f"indices is {indices.dtype}, but must be torch.int64")
    channels, last = -len(size) - 1, -1 if channels_last else -len(size) - 1
    tensors = (each.movedim(channels, last).contiguous().detach() for each in (input, indices))
    first_axis = input.ndim - len(size) - channels_last
    return _local.engine.unpool(*tensors, first_axis, size).movedim(last, channels)
