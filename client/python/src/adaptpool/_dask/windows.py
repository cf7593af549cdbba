"""The windows of one axis, and how they lie on its chunks."""

import bisect
import itertools
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

# In one call of the engine by spans. They take 16 bytes each, and must fit a server's message.
_MOST_WINDOWS = 1 << 18


@dataclass(frozen=True)
class Regular:
    """Acts as the [K,2] array of a pool's spans, which may be too large to hold.

    Span `i` is `[floor(i*stride/scale), ceil((i*stride + span)/scale))`, moved back by `padding`.
    """

    outputs: range
    stride: int
    span: int
    scale: int = 1
    padding: int = 0

    def __len__(self) -> int:
        return len(self.outputs)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return replace(self, outputs=self.outputs[index])
        start = self.outputs[index] * self.stride - self.padding * self.scale
        return start // self.scale, -(-(start + self.span) // self.scale)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        whole, rest = divmod(self.outputs.start * self.stride, self.scale)
        first = np.array([rest, rest + self.span + self.scale - 1])
        steps = np.arange(len(self))[:, None] * self.stride
        return (first + steps) // self.scale + (whole - self.padding)

    def min(self) -> Any:
        return self[0][0]

    def max(self) -> Any:
        return self[-1][1]

    def fill(self, start: int, length: int) -> bool:
        """Whether a fixed pool of these cells has them, with `ceil_mode` and no padding."""
        (last, end), (step, rest) = self[-1], divmod(self.stride, self.scale)
        return not rest and self.min() == start and max(last, end - step) < start + length <= end

    def shares(self, start: int, length: int) -> tuple[Any, Any, Any]:
        """Adaptive windows by area, on these cells: spans, and [3,K] of their indices and shares.

        A window has a share of its first cell, all of those between, and a share of its last.
        Where it lacks one of the three, it has an empty span.
        """
        first = self.outputs.start * self.stride - start * self.scale
        edges = (first + np.arange(len(self) + 1) * self.stride).clip(0, length * self.scale)
        cuts = np.union1d(edges // self.scale, -(-edges // self.scale))
        spans = np.c_[cuts, np.r_[cuts[1:], cuts[-1]]]
        own = np.searchsorted(cuts, edges[:-1] // self.scale) + np.arange(3)[:, None]
        starts, ends = np.moveaxis(spans.take(own, 0, mode="clip") * self.scale, -1, 0)
        inside = (np.minimum(ends, edges[1:]) - np.maximum(starts, edges[:-1])).clip(0)
        return spans + start, np.where(inside, own, -1), inside / (ends - starts).clip(1)


class Cut(NamedTuple):
    """Some of a chunk's cells, and where in the axis they start."""

    chunk: int
    cells: slice
    origin: int


class Run(NamedTuple):
    """Neighbouring windows that touch the same chunks. Each part's cuts are joined and pooled."""

    windows: Any
    parts: list[list[Cut]]


def _borders(chunks: tuple[int, ...]) -> list[int]:
    return list(itertools.accumulate(chunks, initial=0))


def _touched(borders: list[int], span: Any) -> tuple[int, int]:
    """The range of the chunks that hold a span. An empty one has a chunk too."""
    first = bisect.bisect(borders, span[0], 1, len(borders) - 1) - 1
    return first, bisect.bisect_left(borders, span[1], first + 1, len(borders) - 1)


def _groups(windows: Any, borders: list[int]) -> list[tuple[Any, range]]:
    """The windows that touch the same chunks, and those. They must be in the chunks' order."""
    groups, start, key = [], 0, partial(_touched, borders)
    while start < len(windows):
        touched = key(windows[start])
        stop = bisect.bisect(windows, touched, start, key=key)
        groups.append((windows[start:stop], range(*touched)))
        start = stop
    return groups


def arrange(windows: Any, chunks: tuple[int, ...]) -> tuple[Any, Any, tuple[int, ...]]:
    """The windows in the order of their chunks, the index that restores theirs, and the chunks.

    Chunks are merged while the windows overlap so widely that each would have many parts.
    """
    borders = _borders(chunks)
    back: Any = slice(None)
    while True:
        ordered = windows
        if not isinstance(windows, Regular):
            order = np.lexsort(np.array([_touched(borders, w) for w in windows.tolist()]).T[::-1])
            ordered, back = windows[order], np.argsort(order)
        if sum(len(touched) for _, touched in _groups(ordered, borders)) <= 3 * len(chunks):
            return ordered, back, tuple(np.diff(borders).tolist())
        borders = [*borders[:-1:2], borders[-1]]


def runs(windows: Any, chunks: tuple[int, ...], has_parts: bool) -> list[Run]:
    """Divides arranged windows into those within a chunk and those across each border."""
    borders, found = _borders(chunks), []
    for group, touched in _groups(windows, borders):
        is_fixed = isinstance(group, Regular) and group.stride % group.scale == 0
        has_kernel = (
            is_fixed and len(touched) == 1 and 0 <= group.min() < group.max() <= borders[-1]
        )
        most = len(group) if has_kernel else _MOST_WINDOWS
        for first in range(0, len(group), most):
            own = group[first : first + most]
            start = min(own.min(), borders[-1] - 1)
            stop = max(own.max(), start + 1, 1)
            origins = {i: max(start, borders[i]) for i in touched}
            cuts = [Cut(i, slice(o - borders[i], stop - borders[i]), o) for i, o in origins.items()]
            # Joining a few cells is quicker than merging their parts.
            is_split = has_parts and stop - start > max(chunks) // 4
            found.append(Run(own, [[cut] for cut in cuts] if is_split else [cuts]))
    return found


def whole_chunks(chunks: tuple[int, ...], outputs: tuple[int, ...]) -> list[Run]:
    """A run for each chunk, with so many outputs."""
    cuts = (Cut(i, slice(None), origin) for i, origin in enumerate(_borders(chunks)))
    return [Run(range(count), [[cut]]) for count, cut in zip(outputs, cuts, strict=False)]
