"""Which RPCs a call takes: first contact, retries, streaming and the splitting of batches.

Each is written once, as a coroutine. The blocking client's never suspend: see waiting.py.
"""

import contextlib
import math
import random
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

import grpc

from adaptpool import _errors
from adaptpool._remote.metadata import Pairs
from adaptpool._remote.replicas import Replicas
from adaptpool._remote.retries import Retries, is_transient
from adaptpool._remote.shared_memory import RANGES_BYTES, SharedCall, SharedMemory
from adaptpool._remote.waiting import Asyncio, Blocking
from adaptpool._remote.wire import CODES, FRAMING_BYTES, Job, Reply, decode_report, encode_batch
from adaptpool._reports import AxisExplanation, ServerInfo
from adaptpool._request import Request, Result, check_timeout
from adaptpool._spec import Size, check_explained_sizes
from adaptpool.v1 import pooling_pb2 as pb

_STREAM_ABOVE_BYTES = 4 << 20
_CHUNK_BYTES = 1 << 20
_BATCH_ITEMS = 1024
# A larger job is done sooner alone, in shared memory, than it is sent in a batch.
_BATCH_BYTES_BESIDE_SHARED_MEMORY = 256 << 10
_SERVICE = "/adaptpool.v1.PoolingService/"
# Those that one request of a batch may fail with alone.
_ITEM_ERRORS = (
    _errors.InvalidArgumentError,
    _errors.ResourceExhaustedError,
    _errors.NotFoundError,
    _errors.FailedPreconditionError,
)

_T = TypeVar("_T")
Outcome: TypeAlias = list[Result[_T]] | _errors.Error


@dataclass
class Session:
    """What the calls of one client share."""

    replicas: Replicas
    retry_for: float
    memory: SharedMemory | None
    waiting: Blocking | Asyncio
    # The server's limit on a request. Known once a server has answered.
    max_message_size: int | None = None


class Call:
    """One method call of a client, whose deadline covers all of its RPCs."""

    def __init__(self, session: Session, timeout: float | None, metadata: Pairs) -> None:
        self._session, self._metadata = session, metadata
        timeout = check_timeout(timeout)
        self._deadline = math.inf if timeout is None else time.monotonic() + timeout
        self._times_closed = session.replicas.times_closed

    async def pool_batch(self, requests: Iterable[Request[Any]]) -> list[Outcome[Any]]:
        outcomes: dict[int, Outcome[Any]] = {}
        jobs: dict[int, Job] = {}
        # A generator may refill one buffer for each request.
        may_reuse_inputs = not isinstance(requests, Sequence)
        for i, request in enumerate(requests):
            try:
                jobs[i] = Job(request)
                if may_reuse_inputs:
                    jobs[i].input.snapshot()
            except _errors.InvalidArgumentError as error:
                outcomes[i] = error
        shares = bool(jobs) and await self._offered_memory()
        capacity = _BATCH_BYTES_BESIDE_SHARED_MEMORY if shares else _STREAM_ABOVE_BYTES
        for group in _groups(jobs, capacity):
            done = await self._pool_group([jobs[i] for i in group])
            outcomes.update(zip(group, done, strict=True))
        return [outcomes[i] for i in sorted(outcomes)]

    async def explain(self, input_size: Size, output_size: Size) -> list[AxisExplanation]:
        lengths, sizes = check_explained_sizes(input_size, output_size)
        request = pb.ExplainRequest(input_size=lengths, output_size=sizes)
        await self._connect()
        reply = await self._unary("Explain", request.SerializeToString())
        axes = pb.ExplainResponse.FromString(reply).axes
        return [decode_report(AxisExplanation, axis) for axis in axes]

    async def get_info(self) -> ServerInfo:
        reply = await self._unary("GetInfo", b"")
        info: ServerInfo = decode_report(ServerInfo, pb.GetInfoResponse.FromString(reply))
        if self._session.memory:
            self._session.memory.set_offered(info.shared_memory)
        self._session.max_message_size = info.limits.max_message_size
        return info

    async def _connect(self) -> int:
        """Returns the server's message limit."""
        return self._session.max_message_size or (await self.get_info()).limits.max_message_size

    async def _offered_memory(self) -> SharedMemory | None:
        memory = self._session.memory
        if memory and memory.must_ask():
            await self.get_info()
        return memory if memory and memory.offered else None

    async def pool(self, job: Job) -> list[Result[Any]]:
        if job.is_file:
            return await self._pool_by_grpc(job)
        memory, bits = self._session.memory, job.input.bits
        is_shared_view = memory and not bits.flags.c_contiguous and memory.find(bits)
        if is_shared_view and (dense := job.in_memory_order()):
            # An error must speak of the caller's own axes.
            with contextlib.suppress(_errors.InvalidArgumentError):
                return await self.pool(dense)
        return await self._share(job) or await self._pool_by_grpc(job)

    async def _share(self, job: Job) -> list[Result[Any]] | None:
        """Tries shared memory, and once more if the server was lost, as it is in a restart."""

        async def rpc(memory: SharedMemory, _channel: Any, timeout: float | None) -> Reply | None:
            with SharedCall(memory, job, timeout) as shared:
                return await self._session.waiting.run(shared.run, memory.threads, timeout)

        request_bytes = job.header.message_bytes + RANGES_BYTES
        for is_last in (False, True):
            memory = await self._offered_memory()
            if not memory or request_bytes > await self._connect():
                break
            if reply := await self._send(partial(rpc, memory)):
                return reply.results()
            if memory.offered:
                break
            if is_last:
                memory.set_offered(False)  # It answers, but its other socket is out of reach.
        return None

    async def _pool_by_grpc(self, job: Job) -> list[Result[Any]]:
        limit = await self._connect()
        streams = job.input_bytes > _STREAM_ABOVE_BYTES or job.message_bytes > limit
        try:
            if streams:
                return await self._stream(job, limit)
            reply = await self._unary("Pool", b"".join(job.parts()))
            return Reply(job).read_response(pb.PoolResponse.FromString(reply)).results()
        except _errors.ResourceExhaustedError:
            # The outputs may be too large for one reply, or a restart may have changed the limit.
            current = (await self.get_info()).limits.max_message_size
            if streams and current == limit:
                raise
        return await self._stream(job, current)

    async def _stream(self, job: Job, limit: int) -> list[Result[Any]]:
        if (header_bytes := job.header.message_bytes) > limit:
            raise _errors.ResourceExhaustedError(
                f"the specs with their masks, weights and spans take {header_bytes} bytes, but "
                f"--max-message-size is {limit}; split the job, or leave cells out by ignore"
            )

        async def rpc(channel: Any, timeout: float | None) -> Reply:
            messages = job.stream(min(_CHUNK_BYTES, limit - FRAMING_BYTES))
            call = channel.stream_stream(_SERVICE + "PoolStream")(messages, timeout, self._metadata)
            try:
                return await self._session.waiting.run(partial(Reply(job).read_stream, call))
            finally:
                call.cancel()

        return (await self._send(rpc)).results()

    async def _pool_alone(self, job: Job) -> Outcome[Any]:
        try:
            return await self.pool(job)
        except _ITEM_ERRORS as error:
            return error

    async def _pool_group(self, jobs: list[Job]) -> list[Outcome[Any]]:
        """Pools jobs in one batch, or in halves if the server cannot take them together."""
        if len(jobs) == 1:
            return [await self._pool_alone(jobs[0])]
        if sum(job.message_bytes for job in jobs) <= await self._connect():
            with contextlib.suppress(_errors.ResourceExhaustedError):
                reply = await self._unary("PoolBatch", encode_batch(jobs))
                items = zip(jobs, pb.PoolBatchResponse.FromString(reply).items, strict=True)
                return [await self._read_item(job, item) for job, item in items]
        half = len(jobs) // 2
        return await self._pool_group(jobs[:half]) + await self._pool_group(jobs[half:])

    async def _read_item(self, job: Job, item: Any) -> Outcome[Any]:
        code = CODES.get(item.code, "UNKNOWN")
        if code == "OK":
            return Reply(job).read_response(item.response).results()
        if code == "RESOURCE_EXHAUSTED":  # Alone, the job may yet fit, as a stream.
            return await self._pool_alone(job)
        return _errors.from_status(code, item.message)

    async def _unary(self, method: str, message: bytes) -> Any:
        unary, path = self._session.waiting.unary, _SERVICE + method
        return await self._send(
            lambda channel, left: unary(channel.unary_unary(path), message, left, self._metadata)
        )

    async def _send(self, rpc: Callable[[Any, float | None], Awaitable[_T]]) -> _T:
        """Tries each replica in turn, with a pause after each round, while all fail for now."""
        session, replicas = self._session, self._session.replicas
        count, turn = len(replicas.targets), next(replicas.turns)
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
                    return await rpc(channel, timeout if timeout < math.inf else None)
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
            await session.waiting.sleep(max(0, min(pause, self._deadline - now)))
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
