"""The engine's three operations on real CPU tensors, and the shapes that they give."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from adaptpool._local import REUSED_BYTES, _engine

DTYPES = {getattr(torch, name): name for name in ("float16", "bfloat16", "float32", "float64")}
_NO_MEMORY = (0, 0)


class Pooling(NamedTuple):
    """A pool of the last axes. These are also the last arguments of the operators."""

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

    @property
    def axes(self) -> int:
        return len(self.output_size or self.kernel)

    def output_shape(self, shape: Sequence[int]) -> list[int]:
        """It may be symbolic, so it has no branch on a length."""
        sizes = list(self.output_size)
        for i, kernel in enumerate(self.kernel):
            length, stride, padding = shape[i - self.axes], self.stride[i], self.padding[i]
            room = length + 2 * padding - (kernel - 1) * self.dilation[i] - 1
            if self.ceil_mode:
                room = torch.sym_min(room + stride - 1, length + padding - 1)
            sizes.append(room // stride + 1)
        return [*shape[: -self.axes], *sizes]


def _in_memory(shape: Sequence[int], axes: int, channels_last: bool) -> list[int]:
    return [*shape[: -axes - 1], *shape[-axes:], shape[-axes - 1]] if channels_last else [*shape]


def strides(shape: Sequence[int], axes: int, channels_last: bool) -> list[int]:
    steps = [1]
    for length in _in_memory(shape, axes, channels_last)[:0:-1]:
        steps.insert(0, steps[0] * length)
    return [*steps[: -axes - 1], steps[-1], *steps[-axes - 1 : -1]] if channels_last else steps


def _empty(shape: Sequence[int], dtype: torch.dtype, axes: int, channels_last: bool) -> Tensor:
    steps = strides(shape, axes, channels_last)
    size = torch.Size(shape).numel() * dtype.itemsize
    if size < REUSED_BYTES:
        return torch.empty_strided(shape, steps, dtype=dtype, device="cpu")
    storage = torch.from_numpy(_engine().allocate(size)).untyped_storage()
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape, steps)


def _dense(tensor: Tensor, axes: int, channels_last: bool) -> Tensor:
    return (tensor.movedim(-axes - 1, -1) if channels_last else tensor).contiguous()


def _memory(tensor: Tensor) -> tuple[int, int]:
    return tensor.data_ptr(), tensor.nbytes


@functools.cache
def _openmp() -> int:
    parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", 0)
    return ctypes.cast(parallel, ctypes.c_void_p).value or 0


def _team() -> tuple[int, int]:
    return _openmp(), torch.get_num_threads()


@functools.lru_cache(maxsize=256)
def _kept_plan(dtype: torch.dtype, shape: Sequence[int], indices: bool, pooling: Pooling) -> Any:
    fields = pooling._asdict() | {"return_indices": indices, "index_dtype": "int64"}
    fields["axis"] = -pooling.axes - pooling.channels_last
    shape = _in_memory(shape, pooling.axes, pooling.channels_last)
    return _engine().create_plans(DTYPES[dtype], shape, [fields])[0]


def _plan(dtype: torch.dtype, shape: Sequence[int], indices: bool, pooling: Pooling) -> Any:
    hashable = Pooling._make(tuple(field) if type(field) is list else field for field in pooling)
    return _kept_plan(dtype, tuple(shape), indices, hashable)


def _check_indices(indices: Tensor, values: Tensor) -> None:
    if indices.dtype != torch.int64 or indices.shape != values.shape:
        raise ValueError(
            f"indices is {indices.dtype} {list(indices.shape)}, "
            f"but must be torch.int64 {list(values.shape)}"
        )


def pool(input: Tensor, with_indices: bool, *fields: Any) -> tuple[Tensor, Tensor]:
    """The second result is empty unless `with_indices`."""
    pooling = Pooling(*fields)
    layout = pooling.axes, pooling.channels_last
    plan = _plan(input.dtype, input.shape, with_indices, pooling)
    shape = pooling.output_shape(input.shape)
    output = _empty(shape, input.dtype, *layout)
    indices = (
        _empty(shape, torch.int64, *layout) if with_indices else _empty([0], torch.int64, 1, False)
    )
    dense = _dense(input, *layout)
    _engine().pool_tensor(plan, _memory(dense), _memory(output), _memory(indices), _team())
    return output, indices


def gradient(output: Tensor, indices: Tensor | None, shape: Sequence[int], *fields: Any) -> Tensor:
    """That of an input whose pooled axes have `shape`, from that of its `output`."""
    pooling = Pooling(*fields)
    layout = pooling.axes, pooling.channels_last
    shape = [*output.shape[: -pooling.axes], *shape]
    plan = _plan(output.dtype, shape, indices is not None, pooling)
    if indices is not None:
        _check_indices(indices, output)
        indices = _dense(indices, *layout)
    result, dense = _empty(shape, output.dtype, *layout), _dense(output, *layout)
    winners = _NO_MEMORY if indices is None else _memory(indices)
    _engine().gradient(plan, _memory(dense), winners, _memory(result), _team())
    return result


def unpool(input: Tensor, indices: Tensor, size: Sequence[int], channels_last: bool) -> Tensor:
    _check_indices(indices, input)
    layout = len(size), channels_last
    result = _empty([*input.shape[: -len(size)], *size], input.dtype, *layout)
    values, places = _dense(input, *layout), _dense(indices, *layout)
    first_axis = input.ndim - len(size) - channels_last
    tensors = map(_memory, (values, places, result))
    _engine().unpool(DTYPES[input.dtype], values.shape, first_axis, size, *tensors, _team())
    return result
