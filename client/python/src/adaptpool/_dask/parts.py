"""Reducing windows in parts.

A partial result is two arrays: for max and min the winners and their indices, and for avg and sum
the totals and their counts of cells.
"""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adaptpool._dask.pieces import Arrays, Job, Piece, held, pool_piece


def _adds(job: Job) -> bool:
    return job.spec.reduction in ("avg", "sum")


def pool_part(job: Job, piece: Piece, arrays: Arrays) -> Arrays:
    if not _adds(job):
        return pool_piece(replace(job, spec=replace(job.spec, return_indices=True)), piece, arrays)
    cells, *mask = arrays
    ignore = held(job.spec.ignore, cells.dtype if cells.dtype != bool else np.dtype("u1"))
    counts = _count(job, piece, arrays, ignore)
    if job.dtype.kind in "iu":
        return [np.where(counts > 0, pool_piece(job, piece, arrays)[0], 0), counts]

    # A part must not be rounded to 16 bits, nor may its sum overflow where the window's does not.
    least = np.dtype("f4" if job.spec.reduction == "avg" else "f8")
    if job.dtype.itemsize < least.itemsize:
        spec = replace(job.spec, ignore=None if ignore is None else float(ignore))
        job, cells = replace(job, spec=spec, dtype=least), cells.astype(least)
    (values,) = pool_piece(job, piece, [cells, *mask])
    totals = np.where(counts > 0, values, 0).astype("f8" if values.itemsize < 8 else np.longdouble)
    return [totals * counts if job.spec.reduction == "avg" else totals, counts]


def _sizes(job: Job, piece: Piece, rank: int) -> Any:
    """The windows' numbers of cells within the piece, shaped to broadcast to the output."""
    sizes = [
        w.clip(*own)[1] for w, *own in zip(job.windows, piece.outputs, piece.cells, strict=True)
    ]
    products = math.prod(np.ix_(*sizes))
    return np.expand_dims(products, tuple(range(len(sizes), rank - job.axes.start)))


def _count(job: Job, piece: Piece, arrays: Arrays, ignore: Any) -> Any:
    cells, *kept = arrays
    if ignore is not None:
        kept.append(cells == cells if math.isnan(ignore) else cells != ignore)
    sizes = _sizes(job, piece, cells.ndim)
    if not kept:
        return sizes
    known = functools.reduce(np.logical_and, kept)
    if sizes.size == 1 and sizes.item() == math.prod(map(len, piece.cells)):
        # The piece is all in one window, as most of a large one's are.
        return np.count_nonzero(known, tuple(job.axes), keepdims=True)
    counting = replace(
        job, spec=replace(job.spec, reduction="sum", ignore=None), dtype=np.dtype(int)
    )
    return pool_piece(counting, piece, [known.view("u1")])[0]


def merge(job: Job, *parts: Arrays) -> Arrays:
    if _adds(job):
        with np.errstate(invalid="ignore"):
            return [functools.reduce(np.add, arrays) for arrays in zip(*parts, strict=True)]
    beats = np.greater if job.spec.reduction == "max" else np.less
    best, best_at = parts[0]
    for values, at in parts[1:]:
        # The last NaN wins, or else the first of equals.
        with np.errstate(invalid="ignore"):
            wins = beats(values, best) | ((values == best) & (at < best_at))
        wins |= (values != values) & ((best == best) | (at > best_at))
        wins = (at >= 0) & (wins | (best_at < 0))
        best, best_at = np.where(wins, values, best), np.where(wins, at, best_at)
    return [best, best_at]


def finish(job: Job, outputs: list[range], *parts: Arrays) -> Arrays:
    merged = merge(job, *parts)
    if not _adds(job):
        return merged if job.spec.return_indices else merged[:1]
    totals, counts = merged
    with np.errstate(invalid="ignore", over="ignore"):
        if job.spec.reduction == "avg":
            totals = totals / np.maximum(counts + _padding(job, outputs, totals.ndim), 1)
        values: NDArray[Any] = totals.astype(job.dtype)
    if job.dtype.kind not in "iu":
        values[values != values] = np.nan  # The positive one.
    return [np.where(counts > 0, values, job.empty_value)]


def counts_padding(job: Job, outputs: list[range]) -> bool:
    """Whether padding may be in the divisor of these windows, which only `finish` allows for."""
    if job.spec.reduction != "avg" or not job.spec.count_padding:
        return False
    pairs = zip(job.windows, outputs, strict=True)
    return not all(windows.even_starts(own, range(windows.length)) for windows, own in pairs)


def _padding(job: Job, outputs: list[range], rank: int) -> Any:
    """How many cells of padding each window counts."""
    if not job.spec.count_padding:
        return 0
    padded = Piece(outputs, [range(-w.padding, w.length + w.padding) for w in job.windows])
    plain = Piece(outputs, [range(w.length) for w in job.windows])
    return _sizes(job, padded, rank) - _sizes(job, plain, rank)
