"""Pooling a permuted view in the order in which it lies in memory.

A channels-last tensor, say, is then dense, and its spec differs only in `axis`.
"""

import itertools
import math

from adaptpool._arrays import Array
from adaptpool._spec import PER_AXIS_FIELDS, Fields


def pooled_axes(specs: list[Fields], rank: int) -> range | None:
    """The axes that all of the specs pool, as far as that can be told without the engine."""
    found = set()
    for spec in specs:
        counts = {len(spec[name]) for name in PER_AXIS_FIELDS if name in spec}
        if len(counts) != 1:
            return None
        (count,) = counts
        first = spec.get("axis", -count)
        first += rank if first < 0 else 0
        found.add(range(first, first + count) if 0 <= first <= rank - count else None)
    return found.pop() if len(found) == 1 else None


def memory_order(
    shape: tuple[int, ...], strides: tuple[int, ...], pooled: range, specs: list[Fields]
) -> list[int]:
    """The axes from the outermost to the innermost, as far as the specs keep their meaning.

    The `pooled` axes stay together. They also keep their order if indices, lengths or regions
    count along them. Lengths, regions and a mask for each item keep the batch first.
    """
    steps: list[float] = [abs(s) if n > 1 else 0 for n, s in zip(shape, strides, strict=True)]
    by_item = any("lengths" in spec or "regions" in spec for spec in specs)
    if by_item or any(
        len(pooled) < len(s["mask"].shape) < len(shape) for s in specs if "mask" in s
    ):
        steps[0] = math.inf
    together = list(pooled)
    if not by_item and not any(spec.get("return_indices") for spec in specs):
        together = _by_step([[axis] for axis in pooled], steps)
    kept = [[axis] for axis in range(len(shape))]
    return _by_step([*kept[: pooled.start], together, *kept[pooled.stop :]], steps)


def _by_step(groups: list[list[int]], steps: list[float]) -> list[int]:
    """A group with no step, being broadcast or of length 1, stays behind its neighbour."""
    own = (max(steps[axis] for axis in group) for group in groups)
    _, *keys = itertools.accumulate(own, lambda before, step: step or before, initial=math.inf)
    ranked = sorted(range(len(groups)), key=lambda i: -keys[i])
    return [axis for i in ranked for axis in groups[i]]


def inverse(order: list[int]) -> list[int]:
    """The transposition that undoes `order`."""
    return sorted(range(len(order)), key=order.__getitem__)


def transpose_spec(spec: Fields, pooled: range, order: list[int]) -> Fields:
    """The spec that does for `input.transpose(order)` what `spec` does for the input."""
    moved = [axis for axis in order if axis in pooled]
    per_axis = {
        name: [spec[name][axis - pooled.start] for axis in moved]
        for name in PER_AXIS_FIELDS
        if name in spec
    }
    transposed = spec | per_axis | {"axis": order.index(moved[0])}
    if "mask" in spec:
        bits = spec["mask"].bits
        spanned = sorted(order) if bits.ndim == len(order) else [0, *pooled][-bits.ndim :]
        own_order = [spanned.index(axis) for axis in order if axis in spanned]
        transposed["mask"] = Array(bits.transpose(own_order), "mask")
    return transposed
