"""Pooling a piece of an array by the windows of the whole, with specs that any server takes.

No spec has such windows: they are uneven, and the piece may clip them. But those of one size, laid
side by side, are a plain fixed pool. An adaptive pool has at most two sizes along an axis.
"""

import dataclasses
import itertools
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

    outputs: NDArray[Any]
    taken: slice | NDArray[Any]
    kernel: int
    stride: int
    dilation: int

    def take(self, array: NDArray[Any], axis: int) -> NDArray[Any]:
        if isinstance(self.taken, slice):
            return array[(slice(None),) * axis + (self.taken,)]
        return array.take(self.taken, axis)

    def source(self, positions: NDArray[Any]) -> Any:
        """Where cells were before they were taken."""
        taken = self.taken
        return positions + taken.start if isinstance(taken, slice) else taken[positions]


def _groups(windows: Windows, outputs: range, cells: range) -> Iterator[_Group]:
    all_starts, sizes = windows.clip(outputs, cells)
    for size in np.unique(sizes[sizes > 0]).tolist():
        members = np.flatnonzero(sizes == size)
        starts, step = all_starts[members], windows.dilation
        strides = np.diff(starts) if len(starts) > 1 else [1]
        if strides[0] > 0 and np.all(strides == strides[0]):
            taken = slice(starts[0], starts[-1] + (size - 1) * step + 1)
            yield _Group(members, taken, size, strides[0], step)
        else:
            yield _Group(
                members, np.add.outer(starts, np.arange(size) * step).ravel(), size, size, 1
            )


def pool_piece(job: Job, piece: Piece, arrays: Arrays) -> Arrays:
    """Reduces what the piece holds of each window. Padding never counts; indices are global."""
    before, after = arrays[0].shape[: job.axes.start], arrays[0].shape[job.axes.stop :]
    shape = (*before, *map(len, piece.outputs), *after)
    results = [np.full(shape, job.empty_value)]
    if job.spec.return_indices:
        results.append(np.full(shape, -1, job.spec.index_dtype))
    for groups in itertools.product(*map(_groups, job.windows, piece.outputs, piece.cells)):
        places: Any = [group.outputs for group in groups]
        if all(p[-1] - p[0] == len(p) - 1 for p in places):
            places = [slice(p[0], p[-1] + 1) for p in places]
        else:
            places = np.ix_(*places)
        for result, part in zip(results, _pool_groups(job, piece, groups, arrays), strict=True):
            result[(*[slice(None)] * len(before), *places)] = part
    return results


def _pool_groups(job: Job, piece: Piece, groups: Sequence[_Group], arrays: Arrays) -> Arrays:
    for axis, group in zip(job.axes, groups, strict=True):
        arrays = [group.take(array, axis) for array in arrays]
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
        for windows, cells, group, at in zip(
            job.windows, piece.cells, groups, positions, strict=True
        ):
            indices = indices * windows.length + cells.start + group.source(at)
        results[1] = np.where(local < 0, -1, indices.reshape(local.shape))
    return results
