"""Speaks the protocol of docs/shared-memory.md by hand: no retries, no checks."""

import ctypes
import fcntl
import mmap
import os
import socket
import struct
import weakref
from collections.abc import Sequence
from pathlib import Path

from adaptpool.v1 import pooling_pb2 as pb
from tests.support.server_process import PATIENCE_SECONDS, ServerProcess

# conda-forge's Python is built against a C library too old for these, and for memfd_create.
ALLOW_SEALING, ADD_SEALS = 2, 1033
SEAL_SHRINK, SEAL_GROW, SEAL_WRITE = 2, 4, 8
SEALS = SEAL_SHRINK | SEAL_GROW
REGIONS = "adaptpool_shared_regions"
SHARED_BYTES = "adaptpool_shared_memory_used_bytes"


def memfd_create(flags: int) -> int:
    fd: int = ctypes.CDLL(None).memfd_create(b"test", flags)
    assert fd >= 0
    os.set_inheritable(fd, False)
    return fd


def make_memfd(size: int, seals: int = SEALS) -> int:
    fd = memfd_create(ALLOW_SEALING)
    os.ftruncate(fd, size)
    fcntl.fcntl(fd, ADD_SEALS, seals)
    return fd


def frame(request: pb.MemoryRequest) -> bytes:
    return struct.pack("<I", request.ByteSize()) + request.SerializeToString()


def mapped_memfds(server: ServerProcess) -> int:
    return Path(f"/proc/{server.process.pid}/maps").read_text().count("/memfd:")


class MemoryConnection:
    """To the `PATH.memory` of a server's `unix:PATH`."""

    def __init__(self, address: str) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.close = weakref.finalize(self, self.socket.close)
        self.socket.settimeout(PATIENCE_SECONDS)
        self.socket.connect(address.removeprefix("unix:") + ".memory")

    def send(self, request: pb.MemoryRequest, fds: Sequence[int] = ()) -> None:
        data = frame(request)
        if rest := data[socket.send_fds(self.socket, [data], fds) :]:
            self.socket.sendall(rest)

    def receive(self) -> pb.MemoryResponse:
        (length,) = struct.unpack("<I", self._read(4))
        return pb.MemoryResponse.FromString(self._read(length))

    def ask(self, request: pb.MemoryRequest, fds: Sequence[int] = ()) -> pb.MemoryResponse:
        self.send(request, fds)
        return self.receive()

    def attach(self, *fds: int) -> pb.MemoryResponse:
        return self.ask(pb.MemoryRequest(attach=True), fds)

    def _read(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            if not (more := self.socket.recv(count - len(data))):
                raise EOFError
            data += more
        return data


class Region:
    """An attached memfd. `region[a:b]` names some of its bytes, and `memory` holds them."""

    def __init__(self, address: str, size: int) -> None:
        self.fd = make_memfd(size)
        weakref.finalize(self, os.close, self.fd)
        self.memory = mmap.mmap(self.fd, size)
        self.connection = MemoryConnection(address)
        response = self.connection.attach(self.fd)
        assert response.code == 0, response.message
        self.token = response.token

    def __getitem__(self, part: slice) -> pb.SharedBytes:
        start, stop, _ = part.indices(len(self.memory))
        return pb.SharedBytes(token=self.token, offset=start, size=stop - start)
