"""Pooling a piece of an array by the windows of the whole, with specs that any server takes.

No spec has such windows: they are uneven, and the piece may clip them. But those of one size, laid
side by side, are a plain fixed pool. An adaptive pool has at most two sizes along an axis.
"""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from adaptpool._dask.windows import Windows
from adaptpool._request import Result
from adaptpool._spec import Spec

Pooler: TypeAlias = Callable[[Any, Spec], list[Result[Any]]]
# A piece's cells and then its mask, if it has one. Or an output and then its indices, if any.
Arrays: TypeAlias = list[NDArray[Any]]


@dataclass(frozen=True)
class Job:
    """What all pieces share. A mask has the input's rank, with a length of 1 where it repeats."""

    pooler: Pooler
    spec: Spec
    dtype: np.dtype[Any]  # Of the output.
    axes: range  # The pooled ones.
    windows: list[Windows]
    mask_axes: list[int]

    def call(self, spec: Spec, cells: NDArray[Any], mask: NDArray[Any] | None = None) -> Arrays:
        if mask is not None and mask.shape != cells.shape:
            mask = mask.reshape([mask.shape[axis] for axis in self.mask_axes])
        (result,) = self.pooler(cells, dataclasses.replace(spec, mask=mask))
        return [result.output] if result.indices is None else [result.output, result.indices]

    @property
    def empty_value(self) -> Any:
        """That of a window with no cell."""
        value = held(self.spec.ignore, self.dtype)
        return self.dtype.type(0) if value is None else value


def held(number: float | None, dtype: np.dtype[Any]) -> Any:
    """`ignore` as a scalar of `dtype`, or None if that cannot hold it."""
    if number is None or (dtype.kind in "biu" and math.isnan(number)):
        return None
    with np.errstate(over="ignore"):
        value = dtype.type(number)
    return value if math.isinf(value) == math.isinf(number) else None


@dataclass(frozen=True)
class Piece:
    """For each pooled axis, the windows to reduce and the cells that are at hand."""

    outputs: Sequence[range]
    cells: Sequence[range]


@dataclass(frozen=True)
class _Group:
    """Windows of one size along one axis, as a fixed pool of the cells that `taken` selects."""

    outputs: NDArray[Any] | range
    taken: NDArray[Any] | slice
    kernel: int
    stride: int
    dilation: int

    def take(self, array: NDArray[Any], axis: int) -> NDArray[Any]:
        # `take` is the quicker for single cells, but it first copies the whole of a strided array.
        if isinstance(self.taken, slice) or not array.flags.c_contiguous:
            return array[(slice(None),) * axis + (self.taken,)]
        return array.take(self.taken, axis)

    def source(self, positions: NDArray[Any]) -> Any:
        """Where cells were before they were taken."""
        taken = self.taken
        return positions + taken.start if isinstance(taken, slice) else taken[positions]


def _even_group(outputs: Any, starts: Any, stride: int, size: int, dilation: int) -> _Group:
    taken = slice(starts[0], starts[-1] + (size - 1) * dilation + 1)
    return _Group(outputs, taken, size, stride, dilation)


def _groups(windows: Windows, outputs: range, cells: range) -> Iterator[_Group]:
    dilation = windows.dilation
    if even := windows.even_starts(outputs, cells):
        size = (windows.span // windows.scale - 1) // dilation + 1
        yield _even_group(range(len(outputs)), even, even.step, size, dilation)
        return
    all_starts, sizes = windows.clip(outputs, cells)
    for size in np.unique(sizes[sizes > 0]).tolist():
        members = np.flatnonzero(sizes == size)
        starts = all_starts[members]
        stride = starts[1] - starts[0] if len(starts) > 1 else 1
        if stride > 0 and (np.diff(starts) == stride).all():
            yield _even_group(members, starts, stride, size, dilation)
        else:
            taken = np.add.outer(starts, np.arange(size) * dilation).ravel()
            yield _Group(members, taken, size, size, 1)


def _take(
    choices: list[list[_Group]], arrays: Arrays, axis: int
) -> Iterator[tuple[list[_Group], Arrays]]:
    """Each choice of a group for every axis from `axis` on, and the cells that it takes."""
    if not choices:
        yield [], arrays
        return
    for group in choices[0]:
        for rest, taken in _take(choices[1:], [group.take(a, axis) for a in arrays], axis + 1):
            yield [group, *rest], taken


def pool_piece(job: Job, piece: Piece, arrays: Arrays) -> Arrays:
    """Reduces what the piece holds of each window. Padding never counts; indices are global."""
    choices = list(map(list, map(_groups, job.windows, piece.outputs, piece.cells)))
    sizes = list(map(len, piece.outputs))
    pooled = (
        (groups, _pool_groups(job, piece, groups, taken))
        for groups, taken in _take(choices, arrays, job.axes.start)
    )
    if all(own and len(own[0].outputs) == n for own, n in zip(choices, sizes, strict=True)):
        return next(pooled)[1]
    before, after = arrays[0].shape[: job.axes.start], arrays[0].shape[job.axes.stop :]
    results = [np.full((*before, *sizes, *after), job.empty_value)]
    if job.spec.return_indices:
        results.append(np.full(results[0].shape, -1, job.spec.index_dtype))
    for groups, parts in pooled:
        places: Any = (slice(None),) * len(before) + np.ix_(*(group.outputs for group in groups))
        for result, part in zip(results, parts, strict=True):
            result[places] = part
    return results


def _pool_groups(job: Job, piece: Piece, groups: Sequence[_Group], arrays: Arrays) -> Arrays:
    spec = Spec(
        job.spec.reduction,
        axis=job.axes.start,
        kernel=[group.kernel for group in groups],
        stride=[group.stride for group in groups],
        dilation=[group.dilation for group in groups],
        return_indices=job.spec.return_indices,
        ignore=job.spec.ignore,
    )
    results = job.call(spec, *arrays)
    if job.spec.return_indices:
        local = results[1]
        positions = np.unravel_index(local.clip(0).ravel(), [arrays[0].shape[a] for a in job.axes])
        indices: Any = 0
        for i, at in enumerate(positions):
            indices = indices * job.windows[i].length + piece.cells[i].start + groups[i].source(at)
        results[1] = np.where(local < 0, -1, indices.reshape(local.shape))
        results[1] = results[1].astype(job.spec.index_dtype, copy=False)
    return results
