"""Ordering a permuted view's axes as they lie in memory, so that a server can read it in place."""

import itertools
import math
from typing import Any

from numpy.typing import NDArray

from adaptpool._arrays import Array
from adaptpool._spec import PER_AXIS_FIELDS, Fields


def pooled_axes(specs: list[Fields], rank: int) -> range | None:
    """The axes that all of the specs pool, as far as that can be told without the engine."""
    found = set()
    for spec in specs:
        for count in [len(spec[name]) for name in PER_AXIS_FIELDS if name in spec] or [0]:
            first = spec.get("axis", -count)
            first += rank if first < 0 else 0
            found.add(range(first, first + count) if 0 <= first <= rank - count else None)
    return found.pop() if len(found) == 1 else None


def dense_order(bits: NDArray[Any], specs: list[Fields]) -> tuple[list[int], list[Fields]] | None:
    """A transposition that makes `bits` dense, and the specs that do for it what these do."""
    pooled = pooled_axes(specs, bits.ndim)
    # Only the server checks the shape of a field such as a mask, which would have to follow.
    arrays = {name for spec in specs for name in spec if isinstance(spec[name], Array)}
    if not pooled or arrays - {"regions"}:
        return None
    steps = [s if n > 1 else 0.0 for n, s in zip(bits.shape, bits.strides, strict=True)]
    # Lengths and regions count along the batch and the pooled axes, and indices along the latter.
    moved = list(pooled)
    if any("lengths" in spec or "regions" in spec for spec in specs):
        steps[0] = math.inf
    elif not any(spec.get("return_indices") for spec in specs):
        moved = _by_step([[axis] for axis in pooled], steps)
    kept = [[axis] for axis in range(bits.ndim)]
    order = _by_step([*kept[: pooled.start], moved, *kept[pooled.stop :]], steps)
    transposed: list[Fields] = [spec | {"axis": order.index(moved[0])} for spec in specs]
    for spec in transposed:
        for name in spec.keys() & PER_AXIS_FIELDS:
            spec[name] = [spec[name][axis - pooled.start] for axis in moved]
    return (order, transposed) if bits.transpose(order).flags.c_contiguous else None


def _by_step(groups: list[list[int]], steps: list[float]) -> list[int]:
    """The outermost first. A group with no step, being of length 1, stays behind its neighbour."""
    own = (max(steps[axis] for axis in group) for group in groups)
    _, *keys = itertools.accumulate(own, lambda before, step: step or before, initial=math.inf)
    return [axis for i in sorted(range(len(groups)), key=lambda i: -keys[i]) for axis in groups[i]]
