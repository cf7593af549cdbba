"""The tasks that pool a Dask array.

The windows within a chunk are pooled where it lies. Those across a border are pooled from strips
that are copied out of the chunks, or in parts if they are large. So no chunk waits for another.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import NDArray

from adaptpool._dask import parts
from adaptpool._dask.pieces import Arrays, Job, Piece, pool_piece
from adaptpool._dask.windows import Run, Stretch, Windows, runs
from adaptpool._errors import InvalidArgumentError

# A partial result can be as large as a chunk, and a task holds this many.
_MERGED_AT_ONCE = 4


def _cut(cells: tuple[slice, ...], *chunks: Any) -> Arrays:
    if any(isinstance(chunk, np.ma.MaskedArray) for chunk in chunks):
        raise InvalidArgumentError("a chunk is a masked array, but its Dask array's meta is not")
    return [np.asarray(chunk)[cells] for chunk in chunks]


def _copy(arrays: Arrays) -> Arrays:
    """A view would keep its whole chunk in memory."""
    return [array.copy() for array in arrays]


def _join(grid: Sequence[int], which: int, *blocks: Arrays) -> NDArray[Any]:
    """One array of each of `blocks`, which fill `grid` in row-major order."""
    nested: list[Any] = [block[which] for block in blocks]
    for count in reversed(grid[1:]):
        nested = [nested[i : i + count] for i in range(0, len(nested), count)]
    return np.block(nested) if len(blocks) > 1 else blocks[0][which]


def _join_all(grid: Sequence[int], *blocks: Arrays) -> Arrays:
    return [_join(grid, which, *blocks) for which in range(len(blocks[0]))]


def _pool_whole_planes(job: Job, arrays: Arrays) -> Arrays:
    return job.call(job.spec, *arrays)


class Graph:
    """A task is Dask's tuple of a function and its arguments, which are keys or tasks."""

    def __init__(self, job: Job, inputs: list[da.Array], token: str) -> None:
        self._job = job
        self._inputs = inputs
        self._token = token
        self._tasks: dict[Any, Any] = {}
        # For each axis and each of the output's chunks, the runs that start in one of the input's.
        self._runs: list[list[list[Run]]] = []
        for axis, chunks in enumerate(inputs[0].chunks):
            kept = Windows(sum(chunks), sum(chunks))
            windows = job.windows[job.axes.index(axis)] if axis in job.axes else kept
            by_chunk = itertools.groupby(runs(windows, chunks), lambda run: run.first_chunk)
            self._runs.append([list(group) for _, group in by_chunk])

    def arrays(self, dtypes: list[np.dtype[Any]]) -> list[da.Array]:
        """The output, and its indices if there is a dtype for them."""
        chunks = [tuple(sum(len(r.outputs) for r in own) for own in axis) for axis in self._runs]
        names = [f"adaptpool-{kind}-{self._token}" for kind in ("output", "indices")[: len(dtypes)]]
        for index in np.ndindex(*map(len, chunks)):
            own = [axis[i] for axis, i in zip(self._runs, index, strict=True)]
            blocks = [self._pool(box) for box in itertools.product(*own)]
            for which, name in enumerate(names):
                self._tasks[(name, *index)] = (partial(_join, list(map(len, own)), which), *blocks)
        return [
            da.Array(
                HighLevelGraph.from_collections(name, self._tasks, self._inputs),
                name,
                chunks,
                meta=np.empty([0] * len(chunks), dtype),
            )
            for name, dtype in zip(names, dtypes, strict=True)
        ]

    def _add(self, kind: str, *task: Any) -> Any:
        key = (f"adaptpool-{kind}-{self._token}", len(self._tasks))
        self._tasks[key] = task
        return key

    def _pool(self, box: Sequence[Run]) -> Any:
        """The key of the results of one run of each axis."""
        job = self._job
        outputs = [box[axis].outputs for axis in job.axes]
        pieces = [
            (Piece(outputs, [stretches[axis].cells for axis in job.axes]), self._gather(stretches))
            for stretches in itertools.product(*(run.stretches for run in box))
        ]
        piece, arrays = pieces[0]
        if all(self._inputs[0].numblocks[axis] == 1 for axis in job.axes):
            if job.spec.lengths is not None:
                lengths = job.spec.lengths[box[0].outputs.start : box[0].outputs.stop]
                job = replace(job, spec=replace(job.spec, lengths=lengths))
            return self._add("pool", partial(_pool_whole_planes, job), arrays)
        if len(pieces) == 1 and not (job.spec.reduction == "avg" and job.spec.count_padding):
            return self._add("pool", partial(pool_piece, job, piece), arrays)
        keys = [self._add("part", partial(parts.pool_part, job, p), a) for p, a in pieces]
        while len(keys) > _MERGED_AT_ONCE:
            keys = [
                self._add("merge", partial(parts.merge, job), *keys[i : i + _MERGED_AT_ONCE])
                for i in range(0, len(keys), _MERGED_AT_ONCE)
            ]
        return self._add("finish", partial(parts.finish, job, outputs), *keys)

    def _gather(self, stretches: Sequence[Stretch]) -> Any:
        """A task that gives a piece's cells and its mask."""
        tasks = []
        for cuts in itertools.product(*(stretch.cuts for stretch in stretches)):
            keys = [
                (array.name, *(c.chunk % n for c, n in zip(cuts, array.numblocks, strict=True)))
                for array in self._inputs
            ]
            tasks.append((partial(_cut, tuple(cut.cells for cut in cuts)), *keys))
        if len(tasks) == 1:
            return tasks[0]
        grid = [len(stretch.cuts) for stretch in stretches]
        return (partial(_join_all, grid), *(self._add("strip", _copy, task) for task in tasks))
