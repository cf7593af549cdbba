"""The floor: reading an input once and writing its outputs. Also what the machine has."""

import ctypes
import functools
import os
from collections.abc import Callable
from pathlib import Path

import torch

BUILD = Path(os.environ.get("ADAPTPOOL_BUILD_DIR", "build"))
# In the order of memory_floor.cc.
READINGS = ("in order", "prefetched in order", "streams", "prefetched streams")

_library = ctypes.CDLL(str(BUILD.resolve() / "bench" / "libmemory_floor.so"))
_library.BenchThreads.restype = ctypes.c_void_p
_library.BenchSimdTarget.restype = ctypes.c_char_p
_library.BenchHeapBytes.restype = ctypes.c_size_t
_library.BenchFloor.argtypes = [ctypes.c_void_p, ctypes.c_uint8, *[ctypes.c_size_t] * 3]
_threads = functools.cache(_library.BenchThreads)

heap_bytes: Callable[[], int] = _library.BenchHeapBytes


def floor(reading: str, threads: int, output_bytes: int, x: torch.Tensor) -> Callable[[], object]:
    arguments = _threads(threads), READINGS.index(reading), x.data_ptr(), x.nbytes, output_bytes
    return functools.partial(_library.BenchFloor, *arguments)


def simd_target() -> str:
    return str(_library.BenchSimdTarget().decode())


def last_cache_bytes() -> int:
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return max(int(size.read_text().strip().removesuffix("K")) for size in sizes) << 10
