"""What the tasks do with a piece of the input: pool it, or give a part of its windows' results."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from adaptpool._dask.windows import Regular
from adaptpool._request import Result
from adaptpool._spec import Spec

Pooler: TypeAlias = Callable[[Any, Any], list[Result[Any]]]
# A piece's cells and then its mask, if any. Or the fields of a `Result` that are not None.
Arrays: TypeAlias = list[Any]


def fields(result: Result[Any]) -> dict[str, Any]:
    return {name: array for name, array in vars(result).items() if array is not None}


@dataclass(frozen=True)
class Job:
    """What all pieces share. `windows` has a piece's spans on each pooled axis of the whole input.

    `origin` is where the piece starts on every axis.
    """

    pooler: Pooler
    spec: Spec  # It has no mask, and windows only if the pooled axes are whole.
    is_whole: bool
    dtype: np.dtype[Any]  # Of the output.
    shape: tuple[int, ...]  # Of the input.
    axes: range  # The pooled ones.
    mask_axes: list[int]  # A mask has the input's rank, with a length of 1 on the others.
    dilation: list[int]
    padding: list[int]  # That which an avg counts.

    def _call(self, spec: Spec, cells: Any, mask: Any = None) -> Arrays:
        if mask is not None:
            mask = mask.reshape([mask.shape[axis] for axis in self.mask_axes])
        return list(fields(self.pooler(cells, replace(spec, mask=mask))[0]).values())

    def pool(self, windows: list[Any], origin: list[int], arrays: Arrays) -> Arrays:
        """Reduces what the piece holds of each window. Indices count in the whole input."""
        if self.is_whole:
            lengths = self.spec.lengths and self.spec.lengths[origin[0] :][: len(arrays[0])]
            return self._call(replace(self.spec, lengths=lengths), *arrays)
        spans, orders, lengths = [], {}, arrays[0].shape[self.axes.start : self.axes.stop]
        by_axis = list(zip(self.axes, windows, lengths, self.dilation, strict=True))
        if all(isinstance(w, Regular) and w.fill(origin[a], n) for a, w, n, _ in by_axis):
            # Where each window is a few cells, its span would take longer than they do.
            kernel = [(own.span // own.scale - 1) // step + 1 for _, own, _, step in by_axis]
            stride = [own.stride // own.scale for own in windows]
            spec = replace(self.spec, kernel=kernel, stride=stride, dilation=self.dilation)
        else:
            for axis, own, length, step in by_axis:
                own = np.asarray(own) - origin[axis]
                if step > 1:
                    # With the cells sorted by their remainder, a dilated window is a span.
                    order = orders[axis] = np.argsort(np.arange(length) % step, kind="stable")
                    keys = order % step * length + order
                    own = np.searchsorted(keys, own[:, :1] % step * length + own.clip(0, length))
                    arrays = [array.take(order, axis) for array in arrays]
                spans.append(own.clip(0, length))
            spec = replace(self.spec, spans=spans)
        results = self._call(spec, *arrays)
        if self.spec.return_indices:
            local, indices = results[1].ravel(), 0
            for axis, at in zip(self.axes, np.unravel_index(local.clip(0), lengths), strict=True):
                at = orders[axis][at] if axis in orders else at
                indices = indices * self.shape[axis] + origin[axis] + at
            results[1][...] = np.where(local < 0, -1, indices).reshape(results[1].shape)
        return results

    @property
    def _adds(self) -> bool:
        return self.spec.reduction in ("avg", "sum")

    def pool_part(self, windows: list[Any], origin: list[int], arrays: Arrays) -> Arrays:
        """The windows' totals, or their winners and indices. Then their counts of cells."""
        spec = replace(self.spec, return_indices=not self._adds, return_counts=True, min_count=None)
        cells, *mask = arrays
        # A part must not be rounded to 16 bits, nor overflow where its window does not.
        least = np.dtype("f4" if spec.reduction == "avg" else "f8")
        if self._adds and self.dtype.itemsize < least.itemsize:
            spec, cells = replace(spec, ignore=_held(spec.ignore, cells.dtype)), cells.astype(least)
        values, *rest = replace(self, spec=spec).pool(windows, origin, [cells, *mask])
        if self._adds:
            values = np.where(rest[0] > 0, values, 0)
            if values.dtype.kind == "f":
                values = values.astype("f8" if values.itemsize < 8 else np.longdouble)
        return [values * rest[0] if spec.reduction == "avg" else values, *rest]

    @np.errstate(invalid="ignore")
    def merge(self, *parts: Arrays) -> Arrays:
        if self._adds:
            return [functools.reduce(np.add, arrays) for arrays in zip(*parts, strict=True)]
        beats = np.greater if self.spec.reduction == "max" else np.less
        best, best_at, _ = parts[0]
        for values, at, _ in parts[1:]:
            # The last NaN wins, or else the first of equals.
            wins = beats(values, best) | ((values == best) & (at < best_at))
            wins |= (values != values) & ((best == best) | (at > best_at))
            wins = (at >= 0) & (wins | (best_at < 0))
            best, best_at = np.where(wins, values, best), np.where(wins, at, best_at)
        return [best, best_at, sum(part[2] for part in parts)]

    @np.errstate(invalid="ignore", over="ignore")
    def finish(self, windows: list[Any], *parts: Arrays) -> Arrays:
        values, *indices, counts = self.merge(*parts)
        if self.spec.reduction == "avg":
            padding = self._sizes(windows, self.padding) - self._sizes(windows, [0] * len(windows))
            values = values / np.maximum(counts + padding, 1)
        values, has_cells = values.astype(self.dtype), counts >= (self.spec.min_count or 1)
        if self._adds and self.dtype.kind not in "iu":
            values[values != values] = np.nan  # The positive one.
        empty = _held(self.spec.ignore, self.dtype)
        results = [np.where(has_cells, values, self.dtype.type(0) if empty is None else empty)]
        results += [np.where(has_cells, at, -1) for at in indices if self.spec.return_indices]
        return [*results, counts] if self.spec.return_counts else results

    def _sizes(self, windows: list[Any], padding: list[int]) -> Any:
        """The windows' numbers of cells in the input and so much padding, shaped to broadcast."""
        sizes = []
        for axis, own, step, pad in zip(self.axes, windows, self.dilation, padding, strict=True):
            own = np.asarray(own)
            ends = -((own[:, :1] - own.clip(-pad, self.shape[axis] + pad)) // step)
            sizes.append(ends[:, 1] - ends[:, 0])
        return math.prod(np.ix_(*sizes, *[[1]] * (len(self.shape) - self.axes.stop)))


def _held(number: Any, dtype: np.dtype[Any]) -> Any:
    """`ignore` as a scalar of `dtype`, or None if that cannot hold it."""
    if number is None or (dtype.kind in "biu" and math.isnan(number)):
        return None
    with np.errstate(over="ignore"):
        value = dtype.type(number)
    return value if math.isinf(value) == math.isinf(number) else None
