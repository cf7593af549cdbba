"""Memory that a server on this host can map, and the connections that hand it over.

docs/shared-memory.md has the protocol.
"""

import contextlib
import ctypes
import mmap
import os
import socket
import struct
import time
import weakref

import numpy as np

from adaptpool.v1 import pooling_pb2 as pb

# From Linux's headers. A Python built against an old glibc, as conda's is, has none of these names.
_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 1, 2
_F_ADD_SEALS, _F_SEAL_SHRINK, _F_SEAL_GROW = 1033, 2, 4

_CREDENTIALS = struct.Struct("iII")  # pid, uid and gid.
_LENGTH_BYTES = 4
_ATTACH = pb.MemoryRequest(attach=True).SerializeToString()


class Region(mmap.mmap):
    """A sealed memfd, mapped for as long as this object or an array over it lives."""

    fd: int
    address: int
    size_bytes: int
    # The connection that has attached it, if any. Dropping that releases the server's mapping.
    attachment: "Connection | None" = None

    def __new__(cls, size: int) -> "Region":
        libc = ctypes.CDLL(None, use_errno=True)
        fd = libc.memfd_create(b"adaptpool", _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
        if fd < 0:
            raise OSError(ctypes.get_errno(), "memfd_create failed")
        try:
            os.ftruncate(fd, size)
            libc.fcntl(fd, _F_ADD_SEALS, _F_SEAL_SHRINK | _F_SEAL_GROW)  # The server checks.
            region = super().__new__(cls, fd, size)
        except BaseException:
            os.close(fd)
            raise
        weakref.finalize(region, os.close, fd).atexit = False
        region.fd, region.size_bytes = fd, size
        region.address = np.frombuffer(region, np.uint8).ctypes.data
        return region


class Connection:
    """A connection to `PATH.memory`, closed when it is dropped. Its methods raise OSError.

    One thread uses it at a time, but any may call `shut_down`.
    """

    def __init__(self) -> None:
        self.token = b""  # Of the region that it has attached.
        self.deadline: float | None = None  # By `time.monotonic`.
        self._received = b""
        self._socket = socket.socket(socket.AF_UNIX)
        weakref.finalize(self, self._socket.close).atexit = False
        _sockets.add(self._socket)

    def attach(self, path: str, region: Region) -> bool:
        """Connects, and returns whether the server has taken the region."""
        self._with_timeout().connect(path + ".memory")
        peer = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        # PATH may be a tunnel's or a proxy's, in a folder where anyone can listen beside it.
        if _CREDENTIALS.unpack(peer)[1] != os.stat(path).st_uid:
            raise PermissionError
        socket.send_fds(self._with_timeout(), [_frame(_ATTACH)], [region.fd])
        self.token = pb.MemoryResponse.FromString(self.receive()).token
        if self.token:
            # Whoever touches a page first is charged for it. The server has bounded the size.
            os.posix_fallocate(region.fd, 0, region.size_bytes)
        return bool(self.token)

    def send(self, message: bytes) -> None:
        self._with_timeout().sendall(_frame(message), socket.MSG_NOSIGNAL)

    def receive(self) -> bytes:
        while True:
            end = _LENGTH_BYTES + int.from_bytes(self._received[:_LENGTH_BYTES], "little")
            if len(self._received) >= end:
                message, self._received = self._received[_LENGTH_BYTES:end], self._received[end:]
                return message
            if not (more := self._with_timeout().recv(1 << 14)):
                raise ConnectionResetError
            self._received += more

    def shut_down(self) -> None:
        """Cancels its job, and wakes the thread that waits for it."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _with_timeout(self) -> socket.socket:
        left = None if self.deadline is None else self.deadline - time.monotonic()
        if left is not None and left <= 0:
            raise TimeoutError
        if left != self._socket.gettimeout():
            self._socket.settimeout(left)
        return self._socket


def _frame(message: bytes) -> bytes:
    return len(message).to_bytes(_LENGTH_BYTES, "little") + message


_sockets: "weakref.WeakSet[socket.socket]" = weakref.WeakSet()


def _close_inherited_sockets() -> None:
    """A fork's copies would keep the parent's regions attached, and its cancelled jobs running."""
    for inherited in _sockets:
        inherited.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_sockets)
