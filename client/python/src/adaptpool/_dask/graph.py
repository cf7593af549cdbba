"""The tasks that pool a Dask array.

The windows within a chunk are pooled where it lies. Those across a border are pooled from strips
that are copied out of the chunks, or in parts if they are large. So no chunk waits for another.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter, mod
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from adaptpool._dask import parts
from adaptpool._dask.pieces import Arrays, Job, Piece, pool_piece
from adaptpool._dask.windows import Cut, Run, Stretch, Windows, runs
from adaptpool._errors import InvalidArgumentError

# A partial result can be as large as a chunk, and a task holds this many.
_MERGED_AT_ONCE = 4


# What is done with some of a chunk's cells, and which those are.
_Step: TypeAlias = tuple[Callable[[Arrays], Arrays], tuple[slice, ...]]


def _visit(steps: list[_Step], dtypes: list[np.dtype[Any]], *chunks: Any) -> list[Arrays]:
    """`chunks` are the input's and the mask's."""
    arrays = list(map(_as_declared, chunks, dtypes))
    return [step([array[cells] for array in arrays]) for step, cells in steps]


def _as_declared(chunk: Any, dtype: np.dtype[Any]) -> Any:
    """Dask does not hold chunks to their array's meta, by which the job was planned."""
    if isinstance(chunk, np.ma.MaskedArray):
        raise InvalidArgumentError("a chunk is a masked array, but its Dask array's meta is not")
    chunk = np.asarray(chunk)
    if not np.can_cast(chunk.dtype, dtype, "same_kind" if dtype.kind == "f" else "safe"):
        raise InvalidArgumentError(f"a chunk is {chunk.dtype}, but its Dask array is {dtype}")
    return chunk.astype(dtype, copy=False)


def _copy(arrays: Arrays) -> Arrays:
    """A view would keep its whole chunk in memory."""
    return [array.copy() for array in arrays]


def _join(grid: Sequence[int], *blocks: Arrays) -> Arrays:
    """`blocks` fill `grid` in row-major order."""
    if len(blocks) == 1:
        return blocks[0]
    joined = []
    for arrays in zip(*blocks, strict=True):
        nested: list[Any] = list(arrays)
        for count in reversed(grid[1:]):
            nested = [nested[i : i + count] for i in range(0, len(nested), count)]
        joined.append(np.block(nested))
    return joined


def _pool_whole_planes(job: Job, arrays: Arrays) -> Arrays:
    return job.call(job.spec, *arrays)


class Graph:
    """A task is Dask's tuple of a function and its arguments, which are keys or tasks.

    Scheduling one costs as much as pooling a megabyte, so all steps on a chunk share a task.
    """

    def __init__(self, job: Job, inputs: list[da.Array], token: str) -> None:
        self._job = job
        self._inputs = inputs
        self._token = token
        self._tasks: dict[Any, Any] = {}
        self._visits: dict[tuple[int, ...], tuple[Any, list[_Step]]] = {}
        self._has_whole_planes = all(inputs[0].numblocks[axis] == 1 for axis in job.axes)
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
            blocks = map(self._pool, itertools.product(*own))
            joined = self._add("join", (partial(_join, list(map(len, own))), *blocks))
            for which, name in enumerate(names):
                self._tasks[(name, *index)] = (itemgetter(which), joined)
        return [
            da.Array(
                HighLevelGraph.from_collections(name, self._tasks, self._inputs),
                name,
                chunks,
                meta=np.empty([0] * len(chunks), dtype),
            )
            for name, dtype in zip(names, dtypes, strict=True)
        ]

    def _add(self, kind: str, task: Any) -> Any:
        key = (f"adaptpool-{kind}-{self._token}", len(self._tasks))
        self._tasks[key] = task
        return key

    def _pool(self, box: Sequence[Run]) -> Any:
        """A task that gives the results of one run of each axis."""
        job = self._job
        outputs = [box[axis].outputs for axis in job.axes]
        pieces = [
            (Piece(outputs, [stretches[axis].cells for axis in job.axes]), stretches)
            for stretches in itertools.product(*(run.stretches for run in box))
        ]
        piece, stretches = pieces[0]
        if self._has_whole_planes:
            if job.spec.lengths is not None:
                lengths = job.spec.lengths[box[0].outputs.start : box[0].outputs.stop]
                job = replace(job, spec=replace(job.spec, lengths=lengths))
            return self._apply(partial(_pool_whole_planes, job), stretches)
        if len(pieces) > 1:
            # If large windows overlap, all of a chunk's parts together could outgrow it many times.
            tasks = [
                self._add(
                    "part", self._apply(partial(parts.pool_part, job, piece), own, alone=True)
                )
                for piece, own in pieces
            ]
        elif parts.counts_padding(job, outputs):
            tasks = [self._apply(partial(parts.pool_part, job, piece), stretches)]
        else:
            return self._apply(partial(pool_piece, job, piece), stretches)
        while len(tasks) > _MERGED_AT_ONCE:
            tasks = [
                self._add("merge", (partial(parts.merge, job), *tasks[i : i + _MERGED_AT_ONCE]))
                for i in range(0, len(tasks), _MERGED_AT_ONCE)
            ]
        return self._add("finish", (partial(parts.finish, job, outputs), *tasks))

    def _apply(self, step: Any, stretches: Sequence[Stretch], alone: bool = False) -> Any:
        """A task that gives what `step` makes of a piece's cells and its mask."""
        cuts = list(itertools.product(*(stretch.cuts for stretch in stretches)))
        if len(cuts) == 1:
            return self._on_chunk(step, cuts[0], alone)
        grid = [len(stretch.cuts) for stretch in stretches]
        return (step, (partial(_join, grid), *(self._on_chunk(_copy, own, alone) for own in cuts)))

    def _on_chunk(self, step: Any, cuts: Sequence[Cut], alone: bool) -> Any:
        index = tuple(cut.chunk for cut in cuts)
        visits = {} if alone else self._visits
        if index not in visits:
            steps: list[_Step] = []
            # A mask has a single chunk along the axes that it does not span.
            keys = [(array.name, *map(mod, index, array.numblocks)) for array in self._inputs]
            visit = partial(_visit, steps, [array.dtype for array in self._inputs])
            visits[index] = self._add("visit", (visit, *keys)), steps
        key, steps = visits[index]
        steps.append((step, tuple(cut.cells for cut in cuts)))
        return (itemgetter(len(steps) - 1), key)
