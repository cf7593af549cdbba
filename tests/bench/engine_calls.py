"""Calls the engine in this process, on the very tensors that its peers get."""

import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

BUILD = Path(os.environ.get("ADAPTPOOL_BUILD_DIR", "build"))
# The floor's ways to read, in the order of engine_calls.cc.
READINGS = ("in order", "prefetched in order", "streams", "prefetched streams")


@dataclass(frozen=True)
class Spec:
    """`sizes` is the output size, or the kernel if there is a stride."""

    op: str
    sizes: Sequence[int]
    axis: int
    indices: bool = False
    stride: Sequence[int] | None = None
    padding: Sequence[int] | None = None
    lengths: torch.Tensor | None = None
    regions: torch.Tensor | None = None


@functools.cache
def library() -> ctypes.CDLL:
    calls = ctypes.CDLL(str(BUILD.resolve() / "bench" / "libengine_calls.so"))
    calls.BenchCreate.restype = calls.BenchResult.restype = ctypes.c_void_p
    calls.BenchSimdTarget.restype = ctypes.c_char_p
    calls.BenchScratchBytes.restype = ctypes.c_int64
    return calls


def simd_target() -> str:
    return str(library().BenchSimdTarget().decode())


def _integers(values: Sequence[int] | None) -> object:
    return None if values is None else (ctypes.c_int64 * len(values))(*values)


def _address(tensor: torch.Tensor | None) -> ctypes.c_void_p:
    return ctypes.c_void_p(None if tensor is None else tensor.data_ptr())


class Engine:
    """One input and its specs. `pool` and `floor` are the calls to time."""

    def __init__(self, x: torch.Tensor, specs: Sequence[Spec], threads: int) -> None:
        self._calls = library()
        self._input = x
        dtype = str(x.dtype).removeprefix("torch.").encode()
        self._job = ctypes.c_void_p(
            self._calls.BenchCreate(dtype, _integers(x.shape), x.dim(), _address(x), threads)
        )
        for spec in specs:
            self._calls.BenchAddSpec(
                self._job,
                ctypes.c_bool(spec.op == "avg"),
                ctypes.c_bool(spec.indices),
                spec.axis,
                len(spec.sizes),
                _integers(spec.sizes),
                _integers(spec.stride),
                _integers(spec.padding),
                _address(spec.lengths),
                _address(spec.regions),
                ctypes.c_int64(0 if spec.regions is None else len(spec.regions)),
            )
        self._calls.BenchPoolAndKeep(self._job)
        self.pool: Callable[[], object] = functools.partial(self._calls.BenchPool, self._job)
        self.floor: Callable[[int], object] = functools.partial(self._calls.BenchFloor, self._job)

    def __del__(self) -> None:
        self._calls.BenchDestroy(self._job)

    def result(
        self, shape: Sequence[int], dtype: torch.dtype, spec: int = 0, indices: bool = False
    ) -> torch.Tensor:
        copy = torch.empty(tuple(shape), dtype=dtype)
        source = self._calls.BenchResult(self._job, spec, ctypes.c_bool(indices))
        ctypes.memmove(copy.data_ptr(), source, copy.nbytes)
        return copy

    def scratch_bytes(self) -> int:
        return int(self._calls.BenchScratchBytes(self._job))
