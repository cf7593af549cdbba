"""The engine's three operations on real CPU tensors, and the shapes that they give."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from adaptpool import _local, _spec
from adaptpool._functions import spans_between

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


def job(dtype: str, shape: Sequence[int], saves: bool, fields: dict[str, Any]) -> Any:
    """The engine's job for a dense input in the pooling's layout, whose results have that too.

    `fields` are a `Pooling`'s. With `saves` it also gives its indices, or else its counts.
    """
    pooling = Pooling(**fields)
    spec = {name: v.numpy(force=True) if torch.is_tensor(v) else v for name, v in fields.items()}
    spec["return_indices" if pooling.picks() else "return_counts"] = saves
    steps = strides(shape, pooling.axes(), spec.pop("channels_last"))
    steps = [step * getattr(torch, dtype).itemsize for step in steps]
    offsets, spans = spec.pop("offsets"), spec.pop("spans")
    if offsets is not None or spans is not None:
        spec["spans"] = [spans if offsets is None else spans_between(offsets)]
    specs = _spec.check_specs(_spec.Spec(**spec), tuple(shape))
    return _local.engine.Job(
        dtype, shape, steps, specs, masks_at_run=True, gives_tensors=True, on_pytorchs_threads=True
    )


def _kept_job(like: Tensor, shape: Sequence[int], saves: bool, pooling: Pooling) -> tuple[Any, Any]:
    """The job, and the mask to give it."""
    mask = pooling.mask
    if mask is not None and mask.is_floating_point():
        numbers, mask = mask, mask.bool()
        if (wrong := numbers != mask).any():
            raise ValueError(f"mask holds {numbers[wrong][0].item()}, but {FLOAT_MASKS}")
    mask = None if mask is None else mask.contiguous().detach()
    fields = pooling._asdict() | {"mask": mask}
    return _local.engine.kept(job, (DTYPES[like.dtype], shape, saves, fields)), mask


def pool(input: Tensor, saves: bool, *fields: Any) -> tuple[Tensor, Tensor]:
    """The second result is empty unless `saves`."""
    pooling = Pooling(*fields)
    layout = pooling.axes(), pooling.channels_last
    kept, mask = _kept_job(input, input.shape, saves, pooling)
    results = kept.run(dense(input, *layout).detach(), None, mask)
    if saves:
        return dense(results[0], *layout), dense(results[1], *layout)
    return dense(results, *layout), input.new_empty(0, dtype=torch.int64)


def gradient(output: Tensor, saved: Tensor | None, size: Sequence[int], *fields: Any) -> Tensor:
    """That of an input, from that of its `output`. Their shapes differ only in the last `size`."""
    pooling, shape = Pooling(*fields), [*output.shape[: -len(size)], *size]
    kept, mask = _kept_job(output, shape, saved is not None, pooling)
    # With one cell in a plane, the input has no layout for the job to follow.
    layout = pooling.axes(), pooling.channels_last and math.prod(size[-pooling.axes() :]) > 1
    saved = None if saved is None else dense(saved, *layout).detach()
    return kept.backward(dense(output, *layout).detach(), saved, mask)


def unpool(input: Tensor, indices: Tensor, size: Sequence[int], channels_last: bool) -> Tensor:
    if indices.dtype != torch.int64:
        raise ValueError(f"indices is {indices.dtype}, but must be torch.int64")
    channels, last = -len(size) - 1, -1 if channels_last else -len(size) - 1
    tensors = (each.movedim(channels, last).contiguous().detach() for each in (input, indices))
    first_axis = input.ndim - len(size) - channels_last
    return _local.engine.unpool(*tensors, first_axis, size).movedim(last, channels)
