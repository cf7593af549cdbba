"""Pooling in this process. `engine` is the native module, built from client/python/engine."""

from __future__ import annotations

import functools
import importlib.util
import operator
import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from adaptpool import _errors
from adaptpool._arrays import Array, is_tensor
from adaptpool._masked_arrays import MaskedJob
from adaptpool._reports import AxisExplanation
from adaptpool._request import ArrayT, Result, check_timeout
from adaptpool._spec import Fields, Size, Spec, check_explained_sizes, check_specs

_MOST_THREADS = 1024
_PIECE_BYTES = 4 << 20


class _Unloaded:
    """Stands for the native module until its first use, which may be in a DataLoader's worker."""

    def __getattr__(self, name: str) -> Any:
        global engine
        if importlib.util.find_spec("adaptpool._engine") is None:
            raise ImportError(
                "this adaptpool is the client alone. To pool in this process, run `pip install .` "
                "in the root of its repository. To pool on a server, use adaptpool.Client, or for "
                "layers set $ADAPTPOOL_SERVER."
            )
        engine = importlib.import_module("adaptpool._engine")
        # Dask, joblib and torchrun share out the CPUs by this variable.
        limit = os.environ.get("OMP_NUM_THREADS", "")
        loaders = sys.modules.get("torch.utils.data")
        if loaders and loaders.get_worker_info():
            engine.set_num_threads(1)
        elif limit.isdecimal() and 0 < int(limit) < engine.get_num_threads():
            engine.set_num_threads(int(limit))
        return getattr(engine, name)


engine: Any = _Unloaded()


def _job(input: Array, specs: list[Fields], **options: Any) -> Any:
    strides = input.bits.strides if input.stored is None else ()
    swapped = input.stored is None and not input.bits.dtype.isnative
    return engine.Job(input.dtype, input.shape, strides, specs, swapped, **options)


def usual_job(input: Any, specs: Spec | Sequence[Spec], result_type: Any = Result) -> Any:
    """For `engine.recall`. A call that is wrong gets none, and then its error from `pool`."""
    try:
        array = Array(input, "input")
        options = {"result_type": result_type, "gives_tensors": is_tensor(input)}
        job = _job(array, check_specs(specs, array.shape), masks_at_run=True, **options)
    except (TypeError, ValueError):
        return None
    # Only `pool` can give bfloat16 as a NumPy array.
    return job if is_tensor(input) or "bfloat16" not in job.dtypes else None


def pool(
    input: ArrayT, specs: Spec | Sequence[Spec], *, timeout: float | None = None
) -> list[Result[ArrayT]]:
    """Takes any array, and plans afresh."""
    try:
        array = Array(input, "input")
        fields = check_specs(specs, array.shape)
        masked = None if array.masked is None else MaskedJob(array, fields)
        job = _job(array, masked.specs if masked else fields, result_type=Result)
    except (TypeError, ValueError) as error:
        raise _errors.malformed(error) from None
    if is_tensor(input):
        meet_pytorch()
    if array.stored is None:
        results = job.run(array.bits, check_timeout(timeout))
    else:
        pieces = map(np.asarray, array.chunks(_PIECE_BYTES))
        results = job.run_on_pieces(pieces, check_timeout(timeout))
    for result, dtype in zip(results, job.dtypes, strict=True):
        for name, bits in vars(result).items():
            vars(result)[name] = array.make_result(bits, dtype if name == "output" else "")
    return masked.mask_results(results) if masked else results


@functools.cache
def meet_pytorch() -> None:
    """From then on the engine reads tensors itself."""
    engine.meet_pytorch(importlib.import_module("adaptpool._local.tensors"))


def explain(input_size: Size, output_size: Size) -> list[AxisExplanation]:
    """Returns each axis's windows, and the fixed pool that equals them if there is one."""
    axes: list[AxisExplanation] = engine.explain(*check_explained_sizes(input_size, output_size))
    return axes


def set_num_threads(threads: int) -> None:
    """Sets the most threads that work on one call in this process, the caller's included."""
    if not 1 <= operator.index(threads) <= _MOST_THREADS:
        raise _errors.InvalidArgumentError(
            f"threads is {threads}, but must be from 1 to {_MOST_THREADS}"
        )
    engine.set_num_threads(threads)


def get_num_threads() -> int:
    """By default the CPUs that this process may use, or $OMP_NUM_THREADS if that is less.

    A DataLoader's worker, and a fork of a process that has pooled, start with 1.
    """
    return int(engine.get_num_threads())
