"""Pooling by the engine in this process."""

from __future__ import annotations

import copy
import functools
import importlib.util
import itertools
import math
import operator
import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from adaptpool import _errors
from adaptpool._arrays import STORAGE, Array
from adaptpool._axis_order import inverse, memory_order, transpose_spec
from adaptpool._masked_arrays import MaskedJob
from adaptpool._reports import AxisExplanation
from adaptpool._request import Result, check_timeout
from adaptpool._spec import ConstantSpec, Fields, Size, Spec, check_explained_sizes, check_specs

# Of an input that has to be gathered or converted.
_CHUNK_BYTES = 4 << 20
_MOST_THREADS = 1024
# From this size on a result lies in the engine's memory. That is aligned and reused,
# where fresh pages would take longer to touch than the engine takes to fill them.
REUSED_BYTES = 1 << 20


@functools.cache
def _engine() -> Any:
    """The native module, whose source is in client/python/engine."""
    if importlib.util.find_spec("adaptpool._engine") is None:
        raise ImportError(
            "this adaptpool is the client alone. To pool in this process, run `pip install .` in "
            "the root of its repository. To pool on a server, use adaptpool.Client, or for layers "
            "set $ADAPTPOOL_SERVER."
        )
    engine = importlib.import_module("adaptpool._engine")
    threads = engine.get_num_threads()
    # Dask, joblib and torchrun share out the CPUs by this variable.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    loaders = sys.modules.get("torch.utils.data")
    if loaders and loaders.get_worker_info():
        engine.set_num_threads(1)
    elif limit.isdecimal() and 0 < int(limit) < threads:
        engine.set_num_threads(int(limit))
    return engine


def _empty(shape: Sequence[int], dtype: np.dtype[Any]) -> Any:
    size = math.prod(shape) * dtype.itemsize
    return np.ndarray(shape, dtype, _engine().allocate(size) if size >= REUSED_BYTES else None)


class _Job:
    """The plans for inputs of one dtype, shape and strides. It is immutable."""

    def __init__(
        self, specs: list[Fields], dtype: str, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> None:
        # Errors must speak of the caller's own axes, so the specs are first planned as they are.
        plans = _engine().create_plans(dtype, shape, list(map(_with_blank_mask, specs)))
        pooled, *others = {range(p.first_axis, p.first_axis + p.pooled_axes) for p in plans}
        order = memory_order(shape, strides, pooled, specs)
        self._order = None if others or order == sorted(order) else order
        if self._order:
            self._inverse = inverse(order)
            specs = [transpose_spec(spec, pooled, order) for spec in specs]
            shape = tuple(shape[axis] for axis in order)
        if self._order or any("mask" in spec for spec in specs):
            plans = _engine().create_plans(dtype, shape, specs)
        self._plans = plans
        self._outputs = [output for plan in plans for output in plan.outputs]
        # Where each plan's output, and its indices if it has them, are among `_outputs`.
        ends = itertools.accumulate((len(plan.outputs) for plan in plans), initial=0)
        self._results = list(itertools.starmap(slice, itertools.pairwise(ends)))
        self._names = [
            ["output", *(name for name in ("indices", "counts") if spec.get(f"return_{name}"))]
            for spec in specs
        ]

    def run(self, input: Array, timeout: float | None) -> list[Result[Any]]:
        if self._order:
            input.bits = input.bits.transpose(self._order)
        arrays = [_empty(shape, STORAGE[dtype]) for dtype, shape in self._outputs]
        stream = _engine().Stream(self._plans, arrays, check_timeout(timeout))
        is_dense = input.bits.flags.c_contiguous and input.bits.dtype == STORAGE[input.dtype]
        if is_dense and input.stored is None:
            stream.append(input.bits)
        else:
            for chunk in input.chunks(_CHUNK_BYTES):
                stream.append(chunk)
        stream.finish()
        for i, (dtype, _) in enumerate(self._outputs):
            bits = arrays[i].transpose(self._inverse) if self._order else arrays[i]
            arrays[i] = input.make_result(bits, dtype)
        return [
            Result(**dict(zip(names, arrays[own], strict=True)))
            for names, own in zip(self._names, self._results, strict=True)
        ]


def _with_blank_mask(spec: Fields) -> Fields:
    """Checking a mask needs none of its cells, which might have to be transposed first."""
    if "mask" not in spec:
        return spec
    blank = copy.copy(spec["mask"])
    blank.bits = np.zeros(blank.shape, STORAGE[blank.dtype])
    return spec | {"mask": blank}


# Checking and planning take longer than pooling a small input does.
@functools.lru_cache(maxsize=256)
def _kept_job(
    spec: ConstantSpec, dtype: str, shape: tuple[int, ...], strides: tuple[int, ...]
) -> _Job:
    return _Job(check_specs(spec, shape), dtype, shape, strides)


def pool(
    input: Any, specs: Spec | Sequence[Spec], *, timeout: float | None = None
) -> list[Result[Any]]:
    """The package's `pool`, which is never lazy."""
    masked = None
    try:
        array = Array(input, "input")
        layout = array.dtype, array.shape, array.bits.strides
        if array.masked is not None:
            masked = MaskedJob(array, check_specs(specs, array.shape))
            job = _Job(masked.specs, *layout)
        elif type(specs) is ConstantSpec:
            job = _kept_job(specs, *layout)
        else:
            job = _Job(check_specs(specs, array.shape), *layout)
    except (TypeError, ValueError) as error:
        raise _errors.malformed(error) from None
    results = job.run(array, timeout)
    return masked.mask_results(results) if masked else results


def explain(input_size: Size, output_size: Size) -> list[AxisExplanation]:
    """Returns each axis's windows, and the fixed pool that equals them if there is one."""
    axes: list[AxisExplanation] = _engine().explain(*check_explained_sizes(input_size, output_size))
    return axes


def set_num_threads(threads: int) -> None:
    """Sets the most threads that work on one call in this process, the caller's included."""
    if not 1 <= operator.index(threads) <= _MOST_THREADS:
        raise _errors.InvalidArgumentError(
            f"threads is {threads}, but must be from 1 to {_MOST_THREADS}"
        )
    _engine().set_num_threads(threads)


def get_num_threads() -> int:
    """By default the CPUs that this process may use, or $OMP_NUM_THREADS if that is less.

    A DataLoader's worker, and a fork of a process that has pooled, start with 1.
    """
    return int(_engine().get_num_threads())
