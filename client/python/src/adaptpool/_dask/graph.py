"""The tasks that pool a Dask array.

The windows within a chunk are pooled where it lies. Those across a border are pooled from strips
that are copied out of the chunks, or in parts if they are large. So no chunk waits for another.
"""

import itertools
from collections.abc import Sequence
from functools import partial
from operator import itemgetter, mod
from typing import Any

import numpy as np
from dask.array.core import Array
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph

from adaptpool._dask.pieces import Arrays, Job
from adaptpool._dask.windows import Cut, Run
from adaptpool._errors import InvalidArgumentError

# A partial result can be as large as a chunk, and a task holds this many.
_MERGED_AT_ONCE = 4


def _visit(steps: list[Any], dtype: np.dtype[Any], chunk: Any, *sides: Any) -> list[Arrays]:
    """Dask does not hold a chunk to its array's meta, by which the job was planned."""
    if isinstance(chunk, np.ma.MaskedArray):
        raise InvalidArgumentError("a chunk is a masked array, but its Dask array's meta is not")
    if not np.can_cast(chunk.dtype, dtype, "same_kind" if dtype.kind == "f" else "safe"):
        raise InvalidArgumentError(f"a chunk is {chunk.dtype}, but its Dask array is {dtype}")
    arrays = [
        np.asarray(chunk, dtype),
        *(np.broadcast_to(own, chunk.shape, subok=True) for own in sides),
    ]
    return [step([array[cells] for array in arrays]) for step, cells in steps]


def _copy(arrays: Arrays) -> Arrays:
    """A view would keep its whole chunk in memory."""
    return [array.copy() for array in arrays]


def _join(grid: list[int], *blocks: Arrays) -> Arrays:
    """`blocks` fill `grid` in row-major order."""
    if len(blocks) == 1:
        return blocks[0]
    nests = (np.fromiter(own, object).reshape(grid).tolist() for own in zip(*blocks, strict=True))
    return list(map(np.block, nests))


class Graph:
    """A task is Dask's tuple of a function and its arguments, which are keys or tasks.

    Scheduling one costs as much as pooling a megabyte, so all steps on a chunk share a task.
    """

    def __init__(self, job: Job, inputs: list[Any], token: str) -> None:
        self._job, self._inputs, self._token = job, inputs, token
        self._blocks = [(next(flatten(a.__dask_keys__()))[0], a.numblocks) for a in inputs]
        self._tasks: dict[Any, Any] = {}
        self._visits: dict[tuple[int, ...], tuple[Any, list[Any]]] = {}

    def arrays(self, runs: list[list[Run]], blanks: dict[str, Any]) -> dict[str, Any]:
        """An array like each blank, with a chunk for the runs that start in one of the input's."""
        by_chunk = [
            [list(own) for _, own in itertools.groupby(axis, lambda run: run.parts[0][0].chunk)]
            for axis in runs
        ]
        chunks = tuple(tuple(sum(len(r.windows) for r in own) for own in axis) for axis in by_chunk)
        for index in np.ndindex(*map(len, chunks)):
            own = [axis[i] for axis, i in zip(by_chunk, index, strict=True)]
            join = partial(_join, list(map(len, own)))
            joined = self._add("join", (join, *map(self._pool, itertools.product(*own))))
            for i, kind in enumerate(blanks):
                self._tasks[(f"adaptpool-{kind}-{self._token}", *index)] = (itemgetter(i), joined)
        return {kind: self._array(kind, chunks, blank.dtype) for kind, blank in blanks.items()}

    def _array(self, kind: str, chunks: Any, dtype: np.dtype[Any]) -> Any:
        name, meta = f"adaptpool-{kind}-{self._token}", np.empty([0] * len(chunks), dtype)
        graph = HighLevelGraph.from_collections(name, self._tasks, self._inputs)
        return Array(graph, name, chunks, meta=meta)

    def _add(self, kind: str, task: Any) -> Any:
        key = (f"adaptpool-{kind}-{self._token}", len(self._tasks))
        self._tasks[key] = task
        return key

    def _pool(self, box: Sequence[Run]) -> Any:
        """A task that gives the results of one run of each axis."""
        job, pieces = self._job, list(itertools.product(*(run.parts for run in box)))
        windows = [box[axis].windows for axis in job.axes]
        if len(pieces) == 1:
            step = job.pool_in_one_part if any(job.padding) or job.by_area else job.pool
            return self._apply(partial(step, windows), pieces[0], self._visits)
        # If large windows overlap, all of a chunk's parts together could outgrow it many times.
        tasks = [self._apply(partial(job.pool_part, windows), piece, {}) for piece in pieces]
        while len(tasks) > _MERGED_AT_ONCE:
            tasks = [
                self._add("merge", (job.merge, *tasks[i : i + _MERGED_AT_ONCE]))
                for i in range(0, len(tasks), _MERGED_AT_ONCE)
            ]
        return self._add("finish", (partial(job.finish, windows), *tasks))

    def _apply(self, step: Any, piece: Sequence[list[Cut]], visits: dict[Any, Any]) -> Any:
        """A task that gives what `step` makes of a piece's origin, and of its cells and sides."""
        step = partial(step, [cuts[0].origin for cuts in piece])
        boxes = list(itertools.product(*piece))
        if len(boxes) == 1:
            return self._on_chunk(step, boxes[0], visits)
        join = partial(_join, list(map(len, piece)))
        return (step, (join, *(self._on_chunk(_copy, box, visits) for box in boxes)))

    def _on_chunk(self, step: Any, cuts: Sequence[Cut], visits: dict[Any, Any]) -> Any:
        index = tuple(cut.chunk for cut in cuts)
        if index not in visits:
            steps: list[Any] = []
            # A side has a single chunk along the axes that it does not span.
            keys = [(name, *map(mod, index, counts)) for name, counts in self._blocks]
            visit = partial(_visit, steps, self._inputs[0].dtype)
            visits[index] = self._add("visit", (visit, *keys)), steps
        key, steps = visits[index]
        steps.append((step, tuple(cut.cells for cut in cuts)))
        return (itemgetter(len(steps) - 1), key)
