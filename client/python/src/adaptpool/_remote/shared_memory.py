"""Jobs whose tensors lie in memory that a client shares with a server on this host.

Outputs are copied out of it, so a result is an ordinary array, which no later call, restart or fork
can change.
"""

import collections
import contextlib
import sys
import threading
import time
import urllib.parse
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adaptpool import _errors
from adaptpool._remote.memory_connection import Connection
from adaptpool._remote.regions import Memfd, Region
from adaptpool._remote.wire import CODES, Job, Reply
from adaptpool.v1 import pooling_pb2 as pb

# More than a request's `outputs` and `input` take.
RANGES_BYTES = 96
# An ordinary array is copied into one slot while the server pools another.
_SLOTS = 4
_SLOT_BYTES = 1 << 20
_OUTPUTS_OFFSET = _SLOTS * _SLOT_BYTES
_LEAST_OUTPUT_BYTES = 1 << 20
# Outputs are copied out, so larger ones would take twice their memory.
_MOST_OUTPUT_BYTES = 60 << 20
# These two keep a client within half of the 1,024 descriptors that a process usually may have.
_MOST_ARRAYS = 128
_MOST_CALLS = 32
_MOST_IDLE_BYTES = 256 << 20
# How long a server is taken at its word that it offers none, since a restart may change that.
_ASK_AGAIN_SECONDS = 5.0


def socket_path(target: str) -> str | None:
    """The target's PATH, if it is one whose server could take shared memory."""
    if sys.platform != "linux" or not target.startswith("unix:") or "," in target:
        return None
    return urllib.parse.unquote(urllib.parse.urlsplit(target).path)


class _Workspace:
    """What one call at a time uses: a connection, and its region of slots and room for outputs."""

    def __init__(self, region: Region, connection: Connection) -> None:
        self.region, self.connection = region, connection
        memory = np.frombuffer(region, np.uint8)
        self.slots, self.outputs = memory[:_OUTPUTS_OFFSET], memory[_OUTPUTS_OFFSET:]
        self.outputs_field = _range("outputs", connection, _OUTPUTS_OFFSET, len(self.outputs))


class SharedMemory:
    """One client's regions. Safe across threads."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.offered = False
        self._ask_at = 0.0
        self._arrays = weakref.WeakValueDictionary[int, Region]()
        # The connections that have attached the arrays. Dropping one releases the server's mapping.
        self.attachments = weakref.WeakKeyDictionary[Memfd, Connection]()
        self.idle: collections.deque[_Workspace] = collections.deque()
        self.calls: set[SharedCall] = set()
        self.places = threading.Semaphore(_MOST_CALLS)
        # For asyncio. It starts a thread only when a call finds none idle.
        self.threads = ThreadPoolExecutor(_MOST_CALLS, "adaptpool")

    def must_ask(self) -> bool:
        """Whether to call GetInfo. Without its word, another program may own the socket."""
        return not self.offered and time.monotonic() >= self._ask_at

    def set_offered(self, offered: bool) -> None:
        self.offered, self._ask_at = offered, time.monotonic() + _ASK_AGAIN_SECONDS

    def allocate(self, size: int) -> Region | None:
        """A region that `find` knows, unless there are too many."""
        if len(self._arrays) < _MOST_ARRAYS:
            with contextlib.suppress(OSError):
                region = Region(size, is_callers=True)
                return self._arrays.setdefault(region.address, region)
        return None

    def find(self, array: NDArray[Any]) -> Region | None:
        """The region of an array's first element.

        It goes by the address, since a view that came through PyTorch or DLPack has another base.
        """
        address = array.ctypes.data if self._arrays else 0
        for ref in self._arrays.valuerefs():
            if (region := ref()) is not None and 0 <= address - region.address < len(region):
                return region
        return None

    def keep(self, workspace: _Workspace) -> None:
        self.idle.append(workspace)
        with contextlib.suppress(IndexError):
            while sum(len(w.region) for w in self.idle.copy()) > _MOST_IDLE_BYTES:
                self.idle.popleft()

    def detach(self) -> None:
        """Forgets the server. Calls in flight keep what they use."""
        self.offered, self._ask_at = False, 0.0
        self.idle.clear()
        self.attachments = weakref.WeakKeyDictionary()

    def close(self) -> None:
        for call in self.calls.copy():
            call.cancel()
        self.detach()


class SharedCall:
    """One attempt at a job. One thread runs it inside a `with`, and any may cancel it."""

    def __init__(self, memory: SharedMemory, job: Job, timeout: float | None) -> None:
        self._memory = memory
        self._job = job
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._cancelled = False
        self._connection: Connection | None = None
        self._memfd: Memfd | None = None  # Set if the server can read the input in place.
        bits = job.input.bits
        if bits.flags.c_contiguous and bits.dtype.isnative and (region := memory.find(bits)):
            # Here, in the caller's thread, since the input must not change until this is done.
            if not region.memfd and bits.nbytes == len(region):
                region.share()
            self._memfd, self._offset = region.memfd, bits.ctypes.data - region.address

    def __enter__(self) -> "SharedCall":
        self._memory.calls.add(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self._memory.calls.discard(self)
        self.cancel()

    def cancel(self) -> None:
        self._cancelled = True
        connection, self._connection = self._connection, None
        if connection:
            connection.shut_down()

    def run(self) -> Reply | None:
        """None if the job must go another way. If the server was lost, the memory is detached."""
        left = None if self._deadline is None else self._deadline - time.monotonic()
        if not self._memory.places.acquire(timeout=left):
            raise _errors.DeadlineExceededError("the deadline passed")
        outcome: Reply | _errors.Error | None = None
        try:
            outcome = self._pool()
        except OSError as error:
            if self._cancelled:
                outcome = _errors.from_status("CANCELLED", "the client was closed")
            elif isinstance(error, TimeoutError):
                outcome = _errors.DeadlineExceededError("the deadline passed")
            else:
                self._memory.detach()
        finally:
            self._memory.places.release()
        # Raised only here, so that an error which the caller keeps does not keep a workspace.
        if isinstance(outcome, _errors.Error):
            raise outcome
        return outcome

    def _pool(self) -> Reply | _errors.Error | None:
        """A workspace is reused only if its job has ended, and the server writes to it no more."""
        try:
            workspace: _Workspace | None = self._memory.idle.pop()
        except IndexError:
            workspace = self._open_workspace(_LEAST_OUTPUT_BYTES)
        while workspace:
            # Only now, or the input might take the last region that the server has to give.
            attachment = self._memfd and self._attach_input(self._memfd)
            self._use(workspace.connection)
            header = self._job.header.memory_request + workspace.outputs_field
            if attachment:
                whole = _range("input", attachment, self._offset, self._job.input_bytes)
                workspace.connection.send(header + whole)
                message = workspace.connection.receive()
            else:
                message = self._send_in_pieces(workspace, header)
            response = pb.MemoryResponse.FromString(message)
            if not 0 < (needed := response.needed_output_bytes) <= _MOST_OUTPUT_BYTES:
                return self._finish(workspace, response)
            workspace.connection.shut_down()
            # With some to spare, since a next job is often a little larger.
            workspace = self._open_workspace(needed + needed // 4)
        return None

    def _finish(
        self, workspace: _Workspace, response: pb.MemoryResponse
    ) -> Reply | _errors.Error | None:
        outcome: Reply | _errors.Error | None = None
        if (code := CODES.get(response.code)) == "NOT_FOUND":
            raise ConnectionResetError
        if code in ("INVALID_ARGUMENT", "UNAVAILABLE"):
            outcome = _errors.from_status(code, response.message)
        elif response.HasField("response"):
            outcome = Reply(self._job).read_shared(response.response, workspace.outputs)
        self._connection = None
        if not self._cancelled:
            self._memory.keep(workspace)
        return outcome

    def _send_in_pieces(self, workspace: _Workspace, header: bytes) -> bytes:
        """Returns the response that ended the job, once every piece has been answered."""
        connection = workspace.connection
        item_bytes = self._job.header.item_bytes
        piece_bytes = _SLOT_BYTES - (_SLOT_BYTES % item_bytes if item_bytes < _SLOT_BYTES else 0)
        pieces = self._job.input.chunks(piece_bytes) if self._job.input_bytes else [memoryview(b"")]
        unanswered, message = 0, b""
        for i, piece in enumerate(pieces):
            if unanswered == _SLOTS:
                unanswered -= 1
                if message := connection.receive():
                    break
            offset = i % _SLOTS * _SLOT_BYTES
            workspace.slots[offset : offset + len(piece)] = piece
            connection.send(header + _range("input", connection, offset, len(piece)))
            header = b""
            unanswered += 1
        for _ in range(unanswered):
            answer = connection.receive()
            message = message or answer
        return message

    def _attach_input(self, memfd: Memfd) -> Connection | None:
        attachment = self._memory.attachments.get(memfd)
        if not attachment and (attachment := self._attach(memfd)):
            self._memory.attachments[memfd], self._connection = attachment, None
        return attachment

    def _open_workspace(self, output_bytes: int) -> _Workspace | None:
        try:
            region = Region(_OUTPUTS_OFFSET + output_bytes)
        except OSError:
            return None
        connection = region.memfd and self._attach(region.memfd)
        return _Workspace(region, connection) if connection else None

    def _attach(self, memfd: Memfd) -> Connection | None:
        connection = self._use(Connection())
        return connection if connection.attach(self._memory.path, memfd.fd) else None

    def _use(self, connection: Connection) -> Connection:
        self._connection, connection.deadline = connection, self._deadline
        if self._cancelled:
            raise ConnectionAbortedError
        return connection


def _range(field: str, attachment: Connection, offset: int, size: int) -> bytes:
    part: Any = {field: {"token": attachment.token, "offset": offset, "size": size}}
    return pb.MemoryRequest(**part).SerializeToString()
