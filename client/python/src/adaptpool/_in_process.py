"""Pooling by the engine in this process."""

from __future__ import annotations

import functools
import importlib.util
import itertools
import operator
import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from adaptpool import _errors
from adaptpool._arrays import STORAGE, Array
from adaptpool._axis_order import memory_order, transpose_spec
from adaptpool._reports import AxisExplanation
from adaptpool._request import ArrayT, Result, check_timeout
from adaptpool._spec import ConstantSpec, Size, Spec, check_explained_sizes, check_specs

# Of an input that has to be gathered or converted.
_CHUNK_BYTES = 4 << 20
_MOST_THREADS = 1024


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


class _Job:
    """The plans for inputs of one dtype, shape and strides. It is immutable."""

    def __init__(
        self,
        specs: Spec | Sequence[Spec],
        dtype: str,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
    ) -> None:
        fields = check_specs(specs, shape)
        # Errors must speak of the caller's own axes, so these plans are made in any case.
        self._plans = _engine().create_plans(dtype, shape, fields)
        self._order: list[int] | None = None
        pooled, *others = {range(p.first_axis, p.first_axis + p.pooled_axes) for p in self._plans}
        order = memory_order(shape, strides, pooled, fields)
        if not others and order != sorted(order):
            fields = [transpose_spec(spec, pooled, order) for spec in fields]
            self._plans = _engine().create_plans(dtype, [shape[axis] for axis in order], fields)
            self._order = order
            self._inverse = sorted(range(len(order)), key=order.__getitem__)
        self._outputs = [output for plan in self._plans for output in plan.outputs]
        self.arrays_per_spec = [len(plan.outputs) for plan in self._plans]

    def run(self, input: Array, timeout: float | None) -> list[Any]:
        """Returns each spec's output, followed by its indices if it has them."""
        if self._order:
            input.bits = input.bits.transpose(self._order)
        arrays = [np.empty(shape, STORAGE[dtype]) for dtype, shape in self._outputs]
        stream = _engine().Stream(self._plans, arrays, check_timeout(timeout))
        if input.bits.flags.c_contiguous and input.bits.dtype == STORAGE[input.dtype]:
            stream.append(input.bits)
        else:
            for chunk in input.chunks(_CHUNK_BYTES):
                stream.append(chunk)
        stream.finish()
        for i, (dtype, _) in enumerate(self._outputs):
            bits = arrays[i].transpose(self._inverse) if self._order else arrays[i]
            arrays[i] = input.make_result(bits, dtype)
        return arrays


# Checking and planning take longer than pooling a small input does.
_kept_job = functools.lru_cache(maxsize=256)(_Job)


def prepare(input: Any, specs: Spec | Sequence[Spec]) -> tuple[_Job, Array]:
    try:
        array = Array(input, "input")
        make_job = _kept_job if type(specs) is ConstantSpec else _Job
        return make_job(specs, array.dtype, array.bits.shape, array.bits.strides), array
    except (TypeError, ValueError) as error:
        raise _errors.malformed(error) from None


def pool(
    input: ArrayT,
    specs: Spec | Sequence[Spec],
    *,
    name: str | None = None,
    timeout: float | None = None,
) -> list[Result[ArrayT]]:
    """Returns one result per spec, and reads the input once. `name` is for a server's log alone."""
    job, array = prepare(input, specs)
    arrays = iter(job.run(array, timeout))
    return [Result(*itertools.islice(arrays, count)) for count in job.arrays_per_spec]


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
