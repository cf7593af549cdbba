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
from numpy.lib.stride_tricks import sliding_window_view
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
    """Windows of one size along one axis, as a fixed pool of slices that are laid side by side."""

    outputs: NDArray[Any] | range
    starts: NDArray[Any]  # Of the slices. Evenly spaced windows need only one.
    width: int  # Of each slice.
    kernel: int
    stride: int
    dilation: int

    def cells(self) -> Any:
        return np.add.outer(self.starts, np.arange(self.width)).ravel()


def _groups(windows: Windows, outputs: range, cells: range) -> Iterator[_Group]:
    dilation = windows.dilation
    if even := windows.even_starts(outputs, cells):
        span = windows.span // windows.scale
        size, width = (span - 1) // dilation + 1, even[-1] - even[0] + span
        yield _Group(range(len(outputs)), np.array(even[:1]), width, size, even.step, dilation)
        return
    starts, sizes = windows.clip(outputs, cells)
    for size in np.unique(sizes[sizes > 0]).tolist():
        members, span = np.flatnonzero(sizes == size), (size - 1) * dilation + 1
        own = starts[members]
        stride = own[1] - own[0] if len(own) > 1 else 1
        if stride > 0 and (np.diff(own) == stride).all():
            yield _Group(members, own[:1], own[-1] - own[0] + span, size, stride, dilation)
        else:
            yield _Group(members, own, span, size, span, dilation)


def _take(array: NDArray[Any], axes: range, groups: Sequence[_Group]) -> Any:
    """The groups' slices side by side. That is a view if each group has one."""
    before, after = array.shape[: axes.start], array.shape[axes.stop :]
    if all(len(group.starts) == 1 for group in groups):
        slices = (slice(group.starts[0], group.starts[0] + group.width) for group in groups)
        return array[(*[slice(None)] * len(before), *slices)]
    # A slice of the last pooled axis is copied as a single element, which is several times as fast.
    *leading, last = groups
    rows, inner = array.reshape(*array.shape[: axes[-1]], -1), math.prod(after)
    if rows.strides[-1] != rows.itemsize:
        rows = rows.copy()
    elements = sliding_window_view(rows, last.width * inner, -1)
    elements = elements.view(f"V{last.width * inner * rows.itemsize}")[..., 0]
    index = np.ix_(*map(np.arange, before), *(g.cells() for g in leading), last.starts * inner)
    taken = elements[index].view(array.dtype)
    return taken.reshape(*taken.shape[:-1], -1, *after)


def pool_piece(job: Job, piece: Piece, arrays: Arrays) -> Arrays:
    """Reduces what the piece holds of each window. Padding never counts; indices are global."""
    boxes = list(itertools.product(*map(_groups, job.windows, piece.outputs, piece.cells)))
    sizes = list(map(len, piece.outputs))
    if boxes and [len(group.outputs) for group in boxes[0]] == sizes:
        return _pool_groups(job, piece, boxes[0], arrays)
    before, after = arrays[0].shape[: job.axes.start], arrays[0].shape[job.axes.stop :]
    results = [np.full((*before, *sizes, *after), job.empty_value)]
    if job.spec.return_indices:
        results.append(np.full(results[0].shape, -1, job.spec.index_dtype))
    for groups in boxes:
        places: Any = (slice(None),) * len(before) + np.ix_(*(group.outputs for group in groups))
        for result, part in zip(results, _pool_groups(job, piece, groups, arrays), strict=True):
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
    results = job.call(spec, *(_take(array, job.axes, groups) for array in arrays))
    if job.spec.return_indices:
        local, sources = results[1], [group.cells() for group in groups]
        positions = np.unravel_index(local.clip(0).ravel(), list(map(len, sources)))
        indices: Any = 0
        for i, at in enumerate(positions):
            indices = indices * job.windows[i].length + piece.cells[i].start + sources[i][at]
        indices = np.where(local < 0, -1, indices.reshape(local.shape))
        results[1] = indices.astype(job.spec.index_dtype, copy=False)
    return results
