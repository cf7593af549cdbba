"""What the tasks do with a piece of the input: pool it, or give a part of its windows' results."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from adaptpool._dask.windows import Regular
from adaptpool._request import Result
from adaptpool._spec import Spec

Pooler: TypeAlias = Callable[[Any, Any], list[Result[Any]]]
# A piece's cells and then its sides, which are its mask and weights, all of one shape. Or the
# fields of a `Result` that are not None.
Arrays: TypeAlias = list[Any]


def fields(result: Result[Any]) -> dict[str, Any]:
    return {name: array for name, array in vars(result).items() if array is not None}


@dataclass(frozen=True)
class Job:
    """What all pieces share. `windows` has a piece's spans on each pooled axis of the whole input.

    `origin` is where the piece starts on every axis.
    """

    pooler: Pooler = field(repr=False)  # It may hold a token, and Dask logs a task that fails.
    spec: Spec  # It has no sides, and windows only if the pooled axes are whole.
    is_whole: bool
    dtype: np.dtype[Any]  # Of the output.
    shape: tuple[int, ...]  # Of the input.
    axes: range  # The pooled ones.
    sides: dict[str, Any]  # By its field, the index that gives each the shape of the caller's.
    dilation: list[int]
    padding: list[int]  # That which an avg counts.
    by_area: bool

    def _call(self, spec: Spec, cells: Any, *sides: Any) -> Arrays:
        own = {name: side[at] for (name, at), side in zip(self.sides.items(), sides, strict=True)}
        return list(fields(self.pooler(cells, replace(spec, **own))[0]).values())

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
            spec = replace(
                self.spec, kernel=kernel, stride=stride, dilation=self.dilation, ceil_mode=True
            )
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

    @np.errstate(invalid="ignore")
    def pool_part(self, windows: list[Any], origin: list[int], arrays: Arrays) -> Arrays:
        """The windows' winners and indices, or their totals and any weights. Then their counts."""
        if not self._adds:
            return self._pool_as(windows, origin, arrays, return_indices=True)
        if not self.by_area:
            return self._totals(windows, origin, arrays)
        by_axis = zip(self.axes, windows, strict=True)
        divided = [own.shares(origin[axis], arrays[0].shape[axis]) for axis, own in by_axis]
        part = self._totals([spans for spans, _, _ in divided], origin, arrays)
        totals, weights, counts = part[0], part[1], part[-1]
        for axis, (_, own, shares) in zip(self.axes, divided, strict=True):
            totals, weights = (_add_up(each, axis, own, shares) for each in (totals, weights))
            counts = _add_up(counts, axis, own, shares > 0)
        return [totals, weights, counts]

    def pool_in_one_part(self, windows: list[Any], origin: list[int], arrays: Arrays) -> Arrays:
        """For whole windows that spans cannot describe: those by area, or that count padding."""
        return self.finish(windows, self.pool_part(windows, origin, arrays))

    def _pool_as(self, windows: list[Any], origin: list[int], arrays: Arrays, **own: Any) -> Arrays:
        spec = replace(self.spec, return_counts=True, min_count=None, **own)
        return replace(self, spec=spec).pool(windows, origin, arrays)

    def _totals(self, windows: list[Any], origin: list[int], arrays: Arrays) -> Arrays:
        """A part must not be rounded as the output is, nor overflow where its window does not."""
        pool, (cells, *sides) = functools.partial(self._pool_as, windows, origin), arrays
        is_avg, is_wide = self.spec.reduction == "avg", cells.itemsize == 8
        if self.dtype.kind in "iu" and not (self.by_area or "weights" in self.sides):
            totals, counts = pool(arrays, reduction="sum", output_dtype=None)
            if is_avg and is_wide:  # The total in floats tells how often the exact one has wrapped.
                laps = (pool(arrays, reduction="sum", output_dtype="float64")[0] - totals) / 2.0**64
                totals = totals.astype(object) + (laps.round().astype(int).astype(object) << 64)
            return [np.where(counts > 0, totals, 0), counts]
        # A mean is quicker in float32, where that has the range and the digits.
        is_narrow = is_avg and not is_wide and self.dtype == np.float32
        values, *rest = pool(arrays, output_dtype="float32" if is_narrow else "float64")
        values = np.where(rest[0] > 0, values, 0).astype(np.longdouble if is_wide else float)
        if is_avg and "weights" in self.sides:
            ignored = _held(self.spec.ignore, cells.dtype)
            kept = np.ones(cells.shape, bool)
            if ignored is not None:
                kept = cells != ignored if ignored == ignored else cells == cells
            weights, _ = pool([kept, *sides], reduction="sum", output_dtype="float64", ignore=None)
            rest = [weights, *rest]
        return [values * rest[0] if is_avg else values, *rest]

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
        merged, empty = self.merge(*parts), _held(self.spec.ignore, self.dtype)
        values, counts = merged[0], merged[-1]
        has_cells = counts >= (self.spec.min_count or 1)
        if self.spec.reduction == "avg":
            padding = self._sizes(windows, self.padding) - self._sizes(windows, [0] * len(windows))
            divisors = np.where(has_cells, merged[1] + padding, 1)
            values = (
                _round(values, divisors, empty) if self.dtype.kind in "iu" else values / divisors
            )
        values = values.astype(self.dtype)
        if self._adds and self.dtype.kind not in "iu":
            values[values != values] = np.nan  # The positive one.
        results = [np.where(has_cells, values, self.dtype.type(0) if empty is None else empty)]
        results += [np.where(has_cells, merged[1], -1)] if self.spec.return_indices else []
        return [*results, counts] if self.spec.return_counts else results

    def _sizes(self, windows: list[Any], padding: list[int]) -> Any:
        """The windows' numbers of cells in the input and so much padding, shaped to broadcast."""
        sizes = []
        for axis, own, step, pad in zip(self.axes, windows, self.dilation, padding, strict=True):
            own = np.asarray(own)
            ends = -((own[:, :1] - own.clip(-pad, self.shape[axis] + pad)) // step)
            sizes.append(ends[:, 1] - ends[:, 0])
        return math.prod(np.ix_(*sizes, *[[1]] * (len(self.shape) - self.axes.stop)))


def _add_up(array: Any, axis: int, indices: Any, shares: Any) -> Any:
    shares = np.expand_dims(shares, tuple(range(axis + 1 - array.ndim, 0)))
    return sum(array.take(own, axis) * share for own, share in zip(indices, shares, strict=True))


def _round(totals: Any, divisors: Any, ignore: Any) -> Any:
    """The means as the engine rounds them: to nearest even, but never to `ignore`."""
    divisors = divisors.astype(totals.dtype)
    floors, rests = totals // divisors, totals % divisors
    means = floors + ((2 * rests > divisors) | ((2 * rests == divisors) & (floors % 2 == 1)))
    if ignore is not None:
        beside = np.where(floors < int(ignore), means - 1, means + 1)
        means = np.where(means == int(ignore), beside, means)
    return means


def _held(number: Any, dtype: np.dtype[Any]) -> Any:
    """`ignore` as a scalar of `dtype`, or None if that cannot hold it."""
    if number is None or (dtype.kind in "biu" and math.isnan(number)):
        return None
    with np.errstate(over="ignore"):
        value = (np.uint8 if dtype.kind == "b" else dtype.type)(number)
    return value if math.isinf(value) == math.isinf(number) else None
