"""How a dimension is divided, which its data, coordinates and bounds all follow."""

import math
from typing import Any, NamedTuple

import numpy as np


class Windows(NamedTuple):
    """Window `i` of `size` is `[i*stride/scale, (i+1)*stride/scale)`, within `length` cells."""

    length: int
    size: int
    stride: int
    scale: int

    @classmethod
    def adaptive(cls, length: int, size: int) -> "Windows":
        common = math.gcd(length, size)
        return cls(length, size, length // common, size // common or 1)

    @classmethod
    def blocks(cls, length: int, side: int) -> "Windows":
        return cls(length, -(-length // side), side, 1)

    @property
    def width(self) -> float:
        return self.stride / self.scale

    def centres(self, step: float) -> Any:
        """From the first edge of cells that are `step` wide, as if the last window were whole."""
        return (np.arange(self.size) + 0.5) * (step * self.stride / self.scale)

    def edges(self, is_last: int) -> tuple[Any, Any]:
        """Each window's first or last cell, and how far through it the window's edge lies."""
        edges = (np.arange(self.size) + is_last) * self.stride
        edges = np.minimum(edges, self.length * self.scale)
        cells = (edges - is_last) // self.scale
        return cells, (edges - cells * self.scale) / self.scale


def share_cells(sizes: dict[Any, Windows]) -> bool:
    return any(windows.scale > 1 for windows in sizes.values())


def even_step(centres: Any, slack: float) -> float | None:
    """The step between numbers that are evenly spaced, to a hundredth of it and `slack`."""
    if len(centres) < 2 or not np.isfinite(centres).all():
        return None
    even, step = np.linspace(centres[0], centres[-1], len(centres), retstep=True, dtype=float)
    return float(step) if np.allclose(centres, even, 0, abs(step) / 100 + slack) else None
