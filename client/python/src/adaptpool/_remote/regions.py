"""Memory that a server on this host can map, and that a fork does not share.

Before a fork, the caller's regions become private mappings of their memfds, which nobody writes
again. That copies nothing: the kernel copies a page when either process writes it, as for any
array. A region is shared anew, in another memfd, by the first call that takes the whole of it.
"""

import contextlib
import ctypes
import mmap
import os
import sys
import threading
import weakref

import numpy as np

# From Linux's headers. A Python built against an old glibc, as conda's is, has none of these names.
_MFD_CLOEXEC, _MFD_ALLOW_SEALING, _MAP_FIXED = 1, 2, 0x10
_F_ADD_SEALS, _F_SEAL_SHRINK, _F_SEAL_GROW = 1033, 2, 4

_owned: "weakref.WeakSet[Region]" = weakref.WeakSet()
_fork_lock = threading.RLock()


class Memfd:
    """A sealed memfd, closed when it is dropped."""

    def __init__(self, size: int) -> None:
        self.fd: int = _libc.memfd_create(b"adaptpool", _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
        if self.fd < 0:
            raise OSError(ctypes.get_errno(), "memfd_create failed")
        weakref.finalize(self, os.close, self.fd).atexit = False
        os.ftruncate(self.fd, size)
        _libc.fcntl(self.fd, _F_ADD_SEALS, _F_SEAL_SHRINK | _F_SEAL_GROW)  # The server checks.


class Region(mmap.mmap):
    """Mapped for as long as this object or an array over it lives. Making one raises OSError."""

    address: int
    memfd: Memfd | None  # None while the region is private.

    def __new__(cls, size: int, is_callers: bool = False) -> "Region":
        region = super().__new__(cls, -1, size, mmap.MAP_PRIVATE)
        region.address = np.frombuffer(region, np.uint8).ctypes.data
        with _fork_lock:
            region.memfd = region._map(Memfd(size), mmap.MAP_SHARED)
            if is_callers:
                _owned.add(region)
        return region

    def share(self) -> None:
        """Ends its being private, if it can. What another thread writes meanwhile may be lost."""
        with _fork_lock, contextlib.suppress(OSError):
            if not self.memfd:
                memfd = Memfd(len(self))
                with open(memfd.fd, "wb", closefd=False) as file:
                    file.write(self)
                self.memfd = self._map(memfd, mmap.MAP_SHARED)

    def _map(self, memfd: Memfd, flags: int) -> Memfd:
        access = mmap.PROT_READ | mmap.PROT_WRITE
        if _mmap(self.address, len(self), access, flags | _MAP_FIXED, memfd.fd, 0) != self.address:
            raise OSError(ctypes.get_errno(), "mmap failed")
        return memfd


def _before_fork() -> None:
    _fork_lock.acquire()
    for region in _owned:
        # In this order, or a call in another thread could name a memfd that lacks a write.
        memfd, region.memfd = region.memfd, None
        if memfd:
            region._map(memfd, mmap.MAP_PRIVATE)


if sys.platform == "linux":
    _libc = ctypes.CDLL(None, use_errno=True)
    _mmap = _libc.mmap
    _mmap.restype = _word = ctypes.c_size_t
    _mmap.argtypes = [_word, _word, ctypes.c_int, ctypes.c_int, ctypes.c_int, _word]
    _release = _fork_lock.release
    os.register_at_fork(before=_before_fork, after_in_parent=_release, after_in_child=_release)
