"""The windows of one axis, and how they lie on its chunks."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Windows:
    """Window `i` runs from `floor(i*stride/scale)` to `ceil((i*stride + span)/scale)`.

    Both ends are then moved back by `padding`. The defaults are those of a kept axis.
    """

    length: int
    outputs: int
    stride: int = 1
    span: int = 1
    scale: int = 1
    padding: int = 0
    dilation: int = 1

    def cells(self, outputs: range) -> range:
        """The stretch of the axis that these windows cover."""
        start = outputs[0] * self.stride // self.scale - self.padding
        stop = -(-(outputs[-1] * self.stride + self.span) // self.scale) - self.padding
        return range(max(start, 0), min(stop, self.length))

    def even_starts(self, outputs: range, cells: range) -> range | None:
        """As `clip`'s starts, if the windows are evenly spaced and `cells` holds them whole."""
        stride, uneven = divmod(self.stride, self.scale)
        first = outputs.start * stride - self.padding - cells.start
        starts = range(first, first + len(outputs) * stride, stride or 1)
        if uneven or first < 0 or starts[-1] + self.span // self.scale > len(cells):
            return None
        return starts

    def clip(self, outputs: range, cells: range) -> tuple[NDArray[Any], NDArray[Any]]:
        """Each window's first cell within `cells`, counted from their start, and its size there."""
        steps = np.arange(len(outputs))
        whole_stride, stride_rest = divmod(self.stride, self.scale)

        def bounds(offset: int) -> Any:
            """Without a product that could overflow 64 bits."""
            whole, rest = divmod(outputs.start * self.stride + offset, self.scale)
            first = whole - self.padding - cells.start
            return first + steps * whole_stride + (rest + steps * stride_rest) // self.scale

        starts, stops = bounds(0), np.minimum(bounds(self.span + self.scale - 1), len(cells))
        starts = np.where(starts < 0, starts % self.dilation, starts)
        return starts, np.maximum(-((starts - stops) // self.dilation), 0)


@dataclass(frozen=True)
class Cut:
    """What is taken from one chunk."""

    chunk: int
    cells: slice


@dataclass(frozen=True)
class Stretch:
    """Cells of an axis that are pooled in one task, and the chunks that they come from."""

    cells: range
    cuts: list[Cut]


@dataclass(frozen=True)
class Run:
    """Neighbouring windows that touch the same chunks. Several stretches reduce them in parts."""

    outputs: range
    stretches: list[Stretch]

    @property
    def first_chunk(self) -> int:
        return self.stretches[0].cuts[0].chunk


def runs(windows: Windows, chunks: Sequence[int]) -> Iterator[Run]:
    """Divides the windows into those within a chunk and those across each border."""
    borders = list(itertools.accumulate(chunks, initial=0))
    # Up to this size, it is quicker to join a window's cells than to merge its parts.
    widest_joined = max(chunks) // 4

    def touched(output: int) -> tuple[int, int]:
        cells = windows.cells(range(output, output + 1))
        return bisect.bisect(borders, cells.start) - 1, bisect.bisect_left(borders, cells.stop)

    def stretch(cells: range, chunks: Sequence[int]) -> Stretch:
        cells = range(
            max(cells.start, borders[chunks[0]]), min(cells.stop, borders[chunks[-1] + 1])
        )
        start, stop = cells.start, cells.stop
        cuts = [Cut(i, slice(max(start - borders[i], 0), stop - borders[i])) for i in chunks]
        return Stretch(cells, cuts)

    start = 0
    while start < windows.outputs:
        stop = bisect.bisect(range(windows.outputs), touched(start), start, key=touched)
        outputs, own_chunks = range(start, stop), range(*touched(start))
        cells = range(windows.length) if len(chunks) == 1 else windows.cells(outputs)
        if windows.span <= widest_joined * windows.scale:
            yield Run(outputs, [stretch(cells, own_chunks)])
        else:
            yield Run(outputs, [stretch(cells, [i]) for i in own_chunks])
        start = stop
