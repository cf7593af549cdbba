"""The engine's three operations on real CPU tensors, and the shapes that they give."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from adaptpool import _local

DTYPES = {getattr(torch, name): name for name in ("float16", "bfloat16", "float32", "float64")}
FLOAT_MASKS = "a mask of floats may hold only 1, which keeps a cell, and 0"

_local.meet_pytorch()


class Pooling(NamedTuple):
    """One way to pool. These are also the last arguments of the operators.

    The compiler of PyTorch 2.7 can trace neither a property nor a slice of a named tuple.
    """

    reduction: str
    output_size: Sequence[int]  # Empty for a fixed pool, and for segments.
    kernel: Sequence[int] = ()
    stride: Sequence[int] = ()
    padding: Sequence[int] = ()
    dilation: Sequence[int] = ()
    ceil_mode: bool = False
    count_padding: bool = False
    # Whether memory has the axis before the pooled ones after them.
    channels_last: bool = False
    # The first pooled axis, from the end, if the last axes are not the pooled ones.
    axis: int | None = None
    mask: Tensor | None = None
    lengths: Tensor | None = None
    offsets: Tensor | None = None
    spans: Tensor | None = None
    regions: Tensor | None = None
    spatial_scale: float = 1.0

    def axes(self) -> int:
        return len(self.output_size or self.kernel) or 1

    def first_axis(self) -> int:
        return self.axis or -self.axes()

    def picks(self) -> bool:
        """Whether each output is one of its cells."""
        return self.reduction in ("max", "min")

    def tensors(self) -> list[Tensor]:
        own = self.mask, self.lengths, self.offsets, self.spans, self.regions
        return [each for each in own if each is not None]

    def needs_saving(self) -> bool:
        """Whether its gradient takes a second result: the indices, or a masked avg's counts."""
        return self.picks() or (self.reduction == "avg" and self.mask is not None)

    def pooled_shape(self, input: Tensor) -> Sequence[int]:
        """The end of the input's shape, from the first axis in which the output's may differ."""
        return input.shape[self.first_axis() if self.regions is None else 0 :]  # type: ignore[no-any-return]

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
        if self.offsets is not None:
            sizes = [self.offsets.shape[0] - 1]
        if self.spans is not None:
            sizes = [self.spans.shape[0]]
        if self.regions is not None:
            shape = [self.regions.shape[0], *shape[1:]]
        first = len(shape) + self.first_axis()
        return [*shape[:first], *sizes, *shape[first + self.axes() :]]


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


def _job(dtype: str, shape: Sequence[int], axes: int, spec: dict[str, Any]) -> Any:
    steps = strides(shape, axes, spec.pop("channels_last"))
    steps = [step * getattr(torch, dtype).itemsize for step in steps]
    return _local.engine.Job(
        dtype, shape, steps, [spec], masks_at_run=True, gives_tensors=True, on_pytorchs_threads=True
    )


def job(dtype: torch.dtype, shape: Sequence[int], saves: bool, pooling: Pooling) -> Any:
    """The engine's job for a dense input in the pooling's layout, whose results have that too.

    With `saves` it also gives its indices, or else its counts. Each run needs its `entries`.
    """
    spec = pooling._asdict()
    for name in ("lengths", "offsets", "spans", "regions"):
        spec[name] = None if spec[name] is None else spec[name].contiguous().detach()
    spec["mask"] = entries(pooling.mask)
    spec["return_indices" if pooling.picks() else "return_counts"] = saves
    return _local.engine.kept(_job, (DTYPES[dtype], shape, pooling.axes(), spec))


def entries(mask: Tensor | None) -> Tensor | None:
    """A mask as the engine takes it."""
    if mask is None or not mask.is_floating_point():
        return None if mask is None else mask.contiguous().detach()
    kept = mask.bool()
    if (wrong := mask != kept).any():
        raise RuntimeError(f"mask holds {mask[wrong][0].item()}, but {FLOAT_MASKS}")
    return kept.contiguous()


def pool(input: Tensor, saves: bool, *fields: Any) -> tuple[Tensor, Tensor]:
    """The second result is empty unless `saves`."""
    pooling = Pooling(*fields)
    layout = pooling.axes(), pooling.channels_last
    kept = job(input.dtype, input.shape, saves, pooling)
    results = kept.run(dense(input, *layout).detach(), None, entries(pooling.mask))
    if saves:
        return dense(results[0], *layout), dense(results[1], *layout)
    return dense(results, *layout), input.new_empty(0, dtype=torch.int64)


def gradient(output: Tensor, saved: Tensor | None, size: Sequence[int], *fields: Any) -> Tensor:
    """That of an input, from that of its `output`. Their shapes differ only in the last `size`."""
    pooling, shape = Pooling(*fields), [*output.shape[: -len(size)], *size]
    kept = job(output.dtype, shape, saved is not None, pooling)
    # With one cell in a plane, the input has no layout for the job to follow.
    layout = pooling.axes(), pooling.channels_last and math.prod(size[-pooling.axes() :]) > 1
    saved = None if saved is None else dense(saved, *layout).detach()
    return kept.backward(dense(output, *layout).detach(), saved, entries(pooling.mask))


def unpool(input: Tensor, indices: Tensor, size: Sequence[int], channels_last: bool) -> Tensor:
    if indices.dtype != torch.int64:
        raise ValueError(f"indices is {indices.dtype}, but must be torch.int64")
    channels, last = -len(size) - 1, -1 if channels_last else -len(size) - 1
    tensors = (each.movedim(channels, last).contiguous().detach() for each in (input, indices))
    first_axis = input.ndim - len(size) - channels_last
    return _local.engine.unpool(*tensors, first_axis, size).movedim(last, channels)
