"""The connections that hand regions to a server. docs/shared-memory.md has the protocol."""

import contextlib
import os
import socket
import struct
import time
import weakref

from adaptpool.v1 import pooling_pb2 as pb

_CREDENTIALS = struct.Struct("iII")  # pid, uid and gid.
_LENGTH_BYTES = 4
_ATTACH = pb.MemoryRequest(attach=True).SerializeToString()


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

    def attach(self, path: str, fd: int) -> bool:
        """Connects, and returns whether the server has taken the region."""
        self._with_timeout().connect(path + ".memory")
        peer = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        # PATH may be a tunnel's or a proxy's, in a folder where anyone can listen beside it.
        if _CREDENTIALS.unpack(peer)[1] != os.stat(path).st_uid:
            raise PermissionError
        socket.send_fds(self._with_timeout(), [_frame(_ATTACH)], [fd])
        self.token = pb.MemoryResponse.FromString(self.receive()).token
        if self.token:
            # Whoever touches a page first is charged for it. The server has bounded the size.
            os.posix_fallocate(fd, 0, os.fstat(fd).st_size)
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
