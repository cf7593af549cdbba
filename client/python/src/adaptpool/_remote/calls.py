"""Which RPCs a call takes: first contact, retries, streaming and the splitting of batches.

Nothing here does I/O. A call is a generator that yields steps; the blocking client or the asyncio
client performs each one, and sends its reply or throws its error back in.
"""

import contextlib
import itertools
import math
import random
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import grpc

from adaptpool import _errors
from adaptpool._remote.replicas import Replicas
from adaptpool._remote.retries import Retries, is_transient
from adaptpool._remote.shared_memory import RANGES_BYTES, SharedMemory
from adaptpool._remote.wire import FRAMING_BYTES, Job, Reply, encode_batch
from adaptpool._reports import AxisExplanation, ServerInfo, decode_axis, decode_info
from adaptpool._request import Request, Result, check_timeout
from adaptpool._spec import Size, check_explained_sizes
from adaptpool.v1 import pooling_pb2 as pb

_STREAM_ABOVE_BYTES = 4 << 20
_CHUNK_BYTES = 1 << 20
_BATCH_ITEMS = 1024
# A larger job is done sooner alone, in shared memory, than it is sent in a batch.
_BATCH_BYTES_BESIDE_SHARED_MEMORY = 256 << 10
_CODES = {code.value[0]: code.name for code in grpc.StatusCode}


class Unary(NamedTuple):
    """Its reply is the response's bytes."""

    method: str
    message: bytes


class Stream(NamedTuple):
    """Its reply is a `Reply` that has read every message."""

    job: Job
    chunk_bytes: int


class Shared(NamedTuple):
    """Its reply is what `SharedCall.run` returns."""

    memory: SharedMemory
    job: Job


_T = TypeVar("_T")
# A pause in seconds, or an RPC with its channel and its timeout.
Step: TypeAlias = float | tuple[Unary | Stream | Shared, Any, float | None]
Steps: TypeAlias = Generator[Step, Any, _T]
Outcome: TypeAlias = list[Result[_T]] | _errors.Error


class Session:
    """What the calls of one client share."""

    def __init__(self, replicas: Replicas, retry_for: float, memory: SharedMemory | None) -> None:
        self.replicas, self.retry_for, self.memory = replicas, retry_for, memory
        # The server's limit on a request. Known once a server has answered.
        self.max_message_size: int | None = None
        # Processes that make one call each must not all pick the first replica.
        self.turns = itertools.count(random.randrange(len(replicas.targets)))


class Call:
    """One method call of a client, whose deadline covers all of its RPCs."""

    def __init__(self, session: Session, timeout: float | None) -> None:
        self._session = session
        timeout = check_timeout(timeout)
        self._deadline = math.inf if timeout is None else time.monotonic() + timeout
        self._times_closed = session.replicas.times_closed

    def pool(self, request: Request[Any]) -> Steps[list[Result[Any]]]:
        return (yield from self._pool(Job(request)))

    def pool_batch(self, requests: Iterable[Request[Any]]) -> Steps[list[Outcome[Any]]]:
        outcomes: list[Outcome[Any]] = []
        jobs: dict[int, Job] = {}
        # A generator may refill one buffer for each request.
        may_reuse_inputs = not isinstance(requests, Sequence)
        for i, request in enumerate(requests):
            outcomes.append([])
            try:
                jobs[i] = Job(request)
                if may_reuse_inputs:
                    jobs[i].input.snapshot()
            except _errors.InvalidArgumentError as error:
                outcomes[i] = error
        shares = bool(jobs) and (yield from self._offered_memory())
        capacity = _BATCH_BYTES_BESIDE_SHARED_MEMORY if shares else _STREAM_ABOVE_BYTES
        for group in _groups(jobs, capacity):
            done = yield from self._pool_group([jobs[i] for i in group])
            for i, outcome in zip(group, done, strict=True):
                outcomes[i] = outcome
        return outcomes

    def explain(self, input_size: Size, output_size: Size) -> Steps[list[AxisExplanation]]:
        lengths, sizes = check_explained_sizes(input_size, output_size)
        request = pb.ExplainRequest(input_size=lengths, output_size=sizes)
        yield from self._connect()
        reply = yield from self._send(Unary("Explain", request.SerializeToString()))
        return [decode_axis(axis) for axis in pb.ExplainResponse.FromString(reply).axes]

    def get_info(self) -> Steps[ServerInfo]:
        reply = yield from self._send(Unary("GetInfo", b""))
        info = decode_info(pb.GetInfoResponse.FromString(reply))
        if self._session.memory:
            self._session.memory.set_offered(info.shared_memory)
        self._session.max_message_size = info.limits.max_message_size
        return info

    def _connect(self) -> Steps[int]:
        """Returns the server's message limit."""
        return (
            self._session.max_message_size or (yield from self.get_info()).limits.max_message_size
        )

    def _offered_memory(self) -> Steps[SharedMemory | None]:
        memory = self._session.memory
        if memory and memory.must_ask():
            yield from self.get_info()
        return memory if memory and memory.offered else None

    def _pool(self, job: Job) -> Steps[list[Result[Any]]]:
        memory, bits = self._session.memory, job.input.bits
        is_shared_view = memory and not bits.flags.c_contiguous and memory.find(bits)
        if is_shared_view and (dense := job.in_memory_order()):
            # An error must speak of the caller's own axes.
            with contextlib.suppress(_errors.InvalidArgumentError):
                return (yield from self._pool(dense))
        return (yield from self._share(job)) or (yield from self._pool_by_grpc(job))

    def _share(self, job: Job) -> Steps[list[Result[Any]] | None]:
        """Tries shared memory, and once more if the server was lost, as it is in a restart."""
        request_bytes = job.header.message_bytes + RANGES_BYTES
        for is_last in (False, True):
            memory = yield from self._offered_memory()
            if not memory or request_bytes > (yield from self._connect()):
                break
            reply: Reply | None = yield from self._send(Shared(memory, job))
            if reply:
                return reply.results()
            if memory.offered:
                break
            if is_last:
                memory.set_offered(False)  # It answers, but its other socket is out of reach.
        return None

    def _pool_by_grpc(self, job: Job) -> Steps[list[Result[Any]]]:
        limit = yield from self._connect()
        streams = job.input_bytes > _STREAM_ABOVE_BYTES or job.message_bytes > limit
        try:
            if streams:
                return (yield from self._stream(job, limit))
            reply = yield from self._send(Unary("Pool", b"".join(job.parts())))
            return Reply(job).read_response(pb.PoolResponse.FromString(reply)).results()
        except _errors.ResourceExhaustedError:
            # The outputs may be too large for one reply, or a restart may have changed the limit.
            current = (yield from self.get_info()).limits.max_message_size
            if streams and current == limit:
                raise
        return (yield from self._stream(job, current))

    def _stream(self, job: Job, limit: int) -> Steps[list[Result[Any]]]:
        if (header_bytes := job.header.message_bytes) > limit:
            raise _errors.ResourceExhaustedError(
                f"the specs with their masks and spans take {header_bytes} bytes, but "
                f"--max-message-size is {limit}; split the job, or leave cells out by ignore"
            )
        reply: Reply = yield from self._send(Stream(job, min(_CHUNK_BYTES, limit - FRAMING_BYTES)))
        return reply.results()

    def _pool_alone(self, job: Job) -> Steps[Outcome[Any]]:
        try:
            return (yield from self._pool(job))
        except (_errors.InvalidArgumentError, _errors.ResourceExhaustedError) as error:
            return error

    def _pool_group(self, jobs: list[Job]) -> Steps[list[Outcome[Any]]]:
        """Pools jobs in one batch, or in halves if the server cannot take them together."""
        if len(jobs) == 1:
            return [(yield from self._pool_alone(jobs[0]))]
        if sum(job.message_bytes for job in jobs) <= (yield from self._connect()):
            try:
                reply = yield from self._send(Unary("PoolBatch", encode_batch(jobs)))
            except _errors.ResourceExhaustedError:
                pass
            else:
                return (yield from self._read_batch(jobs, pb.PoolBatchResponse.FromString(reply)))
        half = len(jobs) // 2
        first = yield from self._pool_group(jobs[:half])
        return first + (yield from self._pool_group(jobs[half:]))

    def _read_batch(
        self, jobs: list[Job], response: pb.PoolBatchResponse
    ) -> Steps[list[Outcome[Any]]]:
        outcomes: list[Outcome[Any]] = []
        for job, item in zip(jobs, response.items, strict=True):
            code = _CODES.get(item.code, "UNKNOWN")
            if code == "OK":
                outcomes.append(Reply(job).read_response(item.response).results())
            elif code == "RESOURCE_EXHAUSTED":  # Alone, the job may yet fit, as a stream.
                outcomes.append((yield from self._pool_alone(job)))
            else:
                outcomes.append(_errors.from_status(code, item.message))
        return outcomes

    def _send(self, rpc: Unary | Stream | Shared) -> Steps[Any]:
        """Tries each replica in turn, with a pause after each round, while all fail for now."""
        session, replicas = self._session, self._session.replicas
        count, turn = len(replicas.targets), next(session.turns)
        retries = Retries(replicas.target, session.retry_for, bool(session.max_message_size))
        while True:
            start = time.monotonic()
            for tried in range(count):
                now = time.monotonic()
                if now >= self._deadline:
                    raise _errors.DeadlineExceededError("the deadline passed")
                share = max(0.25, retries.contact_left - (now - start)) / (count - tried)
                timeout = min(share, self._deadline - now)
                channel = replicas.channel((turn + tried) % count)
                try:
                    return (yield rpc, channel, timeout if timeout < math.inf else None)
                except _errors.UnavailableError as error:
                    code, cause = "UNAVAILABLE", str(error)
                except grpc.RpcError as error:
                    code, cause = error.code().name, error.details() or ""
                closed = code == "CANCELLED" and replicas.times_closed != self._times_closed
                if code == "DEADLINE_EXCEEDED" and now + share < self._deadline:
                    cause = "it does not answer"
                elif closed or not is_transient(code, cause):
                    raise _errors.from_status(code, cause)
            now = time.monotonic()
            if (pause := retries.pause(now - start, random.random())) is None:
                raise retries.error(cause, deadline_passed=False)
            yield max(0, min(pause, self._deadline - now))
            if time.monotonic() >= self._deadline:
                raise retries.error(cause, deadline_passed=True)


def _groups(jobs: dict[int, Job], capacity: int) -> Iterator[list[int]]:
    """Runs of keys whose jobs fit `capacity` bytes together. A larger job is a run of its own."""
    group: list[int] = []
    used = 0
    for key, job in jobs.items():
        if group and (used + job.message_bytes > capacity or len(group) == _BATCH_ITEMS):
            yield group
            group, used = [], 0
        group.append(key)
        used += job.message_bytes
    if group:
        yield group
