"""Which RPCs a call takes: first contact, retries, streaming and the splitting of batches.

Nothing here does I/O. A call is a generator that yields steps; the blocking client or the asyncio
client performs each one, and sends its reply or throws its error back in.
"""

import contextlib
import itertools
import random
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import grpc

from adaptpool import _errors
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
_FIRST_CONTACT_SECONDS = 4.0
_FIRST_BACKOFF_SECONDS = 0.02
_LONGEST_BACKOFF_SECONDS = 1.0
_CODES = {code.value[0]: code.name for code in grpc.StatusCode}


@dataclass
class Pause:
    seconds: float


@dataclass
class Unary:
    """Its reply is the response's bytes."""

    method: str
    message: bytes


@dataclass
class Stream:
    """Its reply is a `Reply` that has read every message."""

    job: Job
    chunk_bytes: int
    method = "PoolStream"


@dataclass
class Shared:
    """Its reply is what `SharedCall.run` returns."""

    job: Job
    memory: SharedMemory
    method = ""


@dataclass
class Attempt:
    rpc: Unary | Stream | Shared
    replica: int
    timeout: float | None

    @property
    def path(self) -> str:
        return f"/adaptpool.v1.PoolingService/{self.rpc.method}"


_T = TypeVar("_T")
Steps: TypeAlias = Generator[Pause | Attempt, Any, _T]
Outcome: TypeAlias = list[Result[_T]] | _errors.Error


class Session:
    """What the calls of one client share."""

    def __init__(self, targets: list[str], retry_for: float, memory: SharedMemory | None) -> None:
        self.targets = targets
        self.retry_for = retry_for
        self.memory = memory
        # The server's limit on a request. Known once a server has answered.
        self.max_message_size: int | None = None
        # Processes that make one call each must not all pick the first replica.
        self.turns = itertools.count(random.randrange(len(targets)))


class Call:
    """One method call of a client, whose deadline covers all of its RPCs."""

    def __init__(self, session: Session, timeout: float | None) -> None:
        self._session = session
        timeout = check_timeout(timeout)
        self._deadline = None if timeout is None else time.monotonic() + timeout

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
            reply: Reply | None = yield from self._send(Shared(job, memory))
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
                f"the specs and their masks take {header_bytes} bytes, but --max-message-size is "
                f"{limit}; split the job, or leave cells out by ignore"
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
        outcomes = []
        for job, item in zip(jobs, response.items, strict=True):
            outcome = _outcome(job, item)
            # Alone, the job may yet fit, as a stream.
            if isinstance(outcome, _errors.ResourceExhaustedError):
                outcome = yield from self._pool_alone(job)
            outcomes.append(outcome)
        return outcomes

    def _send(self, rpc: Unary | Stream | Shared) -> Steps[Any]:
        """Tries each replica in turn, with a pause after each round, while all are UNAVAILABLE."""
        session = self._session
        replicas = len(session.targets)
        first_contact = session.max_message_size is None
        give_up = time.monotonic() + _FIRST_CONTACT_SECONDS if first_contact else None
        backoff = _FIRST_BACKOFF_SECONDS
        turn = next(session.turns)
        while True:
            round_start = time.monotonic()
            for tried in range(replicas):
                timeout = self._time_left()
                share = None
                if first_contact and give_up is not None:
                    share = max(0.25, give_up - time.monotonic()) / (replicas - tried)
                    timeout = share if timeout is None else min(timeout, share)
                try:
                    return (yield Attempt(rpc, (turn + tried) % replicas, timeout))
                except _errors.UnavailableError as error:
                    cause = str(error)
                except _errors.DeadlineExceededError:
                    if timeout != share:
                        raise
                    cause = "it does not answer"
            now = time.monotonic()
            if give_up is None:
                give_up = now + session.retry_for
            elif not first_contact:
                give_up += now - round_start  # Only the pauses use up retry_for.
            if now >= give_up:
                raise _errors.UnavailableError(
                    f"{','.join(session.targets)} is unavailable: {cause}"
                )
            pause = min(backoff * random.uniform(0.5, 1), give_up - now)
            left = self._time_left()
            if left is not None and left <= pause:
                yield Pause(left)
                raise _errors.DeadlineExceededError(
                    f"the timeout passed while {','.join(session.targets)} was unavailable: {cause}"
                )
            yield Pause(pause)
            backoff = min(2 * backoff, _LONGEST_BACKOFF_SECONDS)

    def _time_left(self) -> float | None:
        if self._deadline is None:
            return None
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise _errors.DeadlineExceededError("the timeout passed")
        return left


def _outcome(job: Job, item: pb.BatchItem) -> Outcome[Any]:
    if item.code:
        return _errors.from_status(_CODES.get(item.code, "UNKNOWN"), item.message)
    return Reply(job).read_response(item.response).results()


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
