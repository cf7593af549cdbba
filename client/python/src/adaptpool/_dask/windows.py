"""The windows of one axis, and how they lie on its chunks."""

import bisect
import itertools
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

# In one call of the engine. Their spans take 16 bytes each, and must fit a server's message.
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
        """Whether they are those of a fixed pool of these cells, with no padding."""
        return self.stride % self.scale == 0 and (self.min(), self.max()) == (start, start + length)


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


def runs(windows: Any, chunks: tuple[int, ...]) -> list[Run]:
    """Divides arranged windows into those within a chunk and those across each border."""
    borders, widest_joined, found = _borders(chunks), max(chunks) // 4, []
    for group, touched in _groups(windows, borders):
        for first in range(0, len(group), _MOST_WINDOWS):
            own = group[first : first + _MOST_WINDOWS]
            start = min(own.min(), borders[-1] - 1)
            stop = max(own.max(), start + 1, 1)
            origins = {i: max(start, borders[i]) for i in touched}
            cuts = [Cut(i, slice(o - borders[i], stop - borders[i]), o) for i, o in origins.items()]
            # Joining a few cells is quicker than merging their parts.
            found.append(Run(own, [cuts] if stop - start <= widest_joined else [[c] for c in cuts]))
    return found


def whole_chunks(chunks: tuple[int, ...], outputs: tuple[int, ...]) -> list[Run]:
    """A run for each chunk, with so many outputs."""
    cuts = (Cut(i, slice(None), origin) for i, origin in enumerate(_borders(chunks)))
    return [Run(range(count), [[cut]]) for count, cut in zip(outputs, cuts, strict=False)]
