"""The blocking client and the asyncio client."""

import asyncio
import functools
import os
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import grpc
import numpy as np
from numpy.typing import DTypeLike, NDArray

from adaptpool import _errors, _functions
from adaptpool._arrays import Array, is_dask
from adaptpool._remote.calls import Call, Outcome, Session, Shared, Step, Steps, Unary
from adaptpool._remote.replicas import FilePath, Replicas, TlsFiles
from adaptpool._remote.shared_memory import SharedCall, SharedMemory, socket_path
from adaptpool._remote.wire import Reply
from adaptpool._reports import AxisExplanation, ServerInfo
from adaptpool._request import ArrayT, Request, Result
from adaptpool._spec import Size, Spec

_T = TypeVar("_T")
_SERVICE = "/adaptpool.v1.PoolingService/"
_STREAM = _SERVICE + "PoolStream"


@functools.lru_cache(maxsize=64)
def _unpickle(kind: type["_BaseClient"], target: str, *options: tuple[str, Any]) -> "_BaseClient":
    """Dask unpickles a client for each task. As one, they keep their connections and take turns."""
    client = kind(target, **dict(options))
    client._is_shared = True
    return client


class _BaseClient:
    _is_shared = False

    def __init__(
        self,
        target: str | None = None,
        *,
        timeout: float | None = None,
        retry_for: float = 60.0,
        tls: bool = False,
        tls_ca: FilePath | None = None,
        tls_cert: FilePath | None = None,
        tls_key: FilePath | None = None,
    ) -> None:
        """Checks the options and the TLS files. Connecting is left to the first call.

        Args:
            target: Any gRPC target, or `A,B` for replicas. Calls go round-robin over all of their
                addresses. The default is $ADAPTPOOL_SERVER, or else 127.0.0.1:50051.
            timeout: Seconds allowed for one call, retries included. None is no deadline, and so is
                more than a year.
            retry_for: Seconds for which a call is retried while the servers are busy or gone. A
                client that has never reached one gives up within 5 s at the latest.
            tls: Use TLS with the default authorities. Any of the files implies TLS.
            tls_ca: A PEM file of the authorities to trust.
            tls_cert: A PEM certificate for mutual TLS.
            tls_key: Its key. All three files are read again when they change.
        """
        if target is None:
            target = os.environ.get("ADAPTPOOL_SERVER") or "127.0.0.1:50051"
        self.target = target
        files = [
            None if path is None else os.path.abspath(path) for path in (tls_ca, tls_cert, tls_key)
        ]
        self._timeout = timeout
        self._options: dict[str, Any] = {"timeout": timeout, "retry_for": retry_for, "tls": tls}
        self._options.update(zip(("tls_ca", "tls_cert", "tls_key"), files, strict=True))
        tls_files = TlsFiles(*files) if tls or any(files) else None
        memory_path = None if tls_files else socket_path(self.target)
        self._memory = SharedMemory(memory_path) if memory_path else None
        self._session = Session(Replicas(target, tls_files), retry_for, self._memory)

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """As `np.empty`, but a server on a `unix:` target reads the array, and its views, in place.

        Its pages are slow to touch for the first time, so keep it and refill it. It outlives the
        client and the server. For any other target it is an ordinary array.
        """
        # Untouched, this takes no memory. It has NumPy check the arguments, and refuse a huge size.
        ordinary = np.empty(shape, dtype)
        Array(ordinary, "the array")
        region = self._memory.allocate(ordinary.nbytes) if self._memory and ordinary.size else None
        if region is None:
            return ordinary
        return np.frombuffer(region, ordinary.dtype).reshape(ordinary.shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (type(self), self.target, *self._options.items())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.target!r})"

    def _close(self) -> None:
        if not self._is_shared:
            self._session.replicas.close()
            if self._memory:
                self._memory.close()

    def _call(self, timeout: float | None) -> Call:
        return Call(self._session, self._timeout if timeout is None else timeout)


class Client(_BaseClient):
    """A client of an adaptpool server. Threads may share it, and a pickle holds its options."""

    adaptive_max_pool1d: _functions.MaxPool = _functions.method("max", 1)
    adaptive_max_pool2d: _functions.MaxPool = _functions.method("max", 2)
    adaptive_max_pool3d: _functions.MaxPool = _functions.method("max", 3)
    adaptive_avg_pool1d: _functions.AvgPool = _functions.method("avg", 1)
    adaptive_avg_pool2d: _functions.AvgPool = _functions.method("avg", 2)
    adaptive_avg_pool3d: _functions.AvgPool = _functions.method("avg", 3)

    def pool(
        self,
        input: ArrayT,
        specs: Spec | Sequence[Spec],
        *,
        name: str | None = None,
        timeout: float | None = None,
    ) -> list[Result[ArrayT]]:
        """Returns one result per spec. The input may have any size, and is sent once."""
        if is_dask(input):
            from adaptpool import _dask

            pooler = functools.partial(self.pool, name=name, timeout=timeout)
            return _dask.pool(pooler, input, specs)
        return self._run(self._call(timeout).pool(Request(input, specs, name)))

    def pool_batch(
        self, requests: Iterable[Request[ArrayT]], *, timeout: float | None = None
    ) -> list[Outcome[ArrayT]]:
        """Returns, for each request, its results or the error that it alone failed with.

        Small requests travel together. A failure of the whole batch, such as a timeout, is raised.
        Unless `requests` is a sequence, each input is copied as it is taken.
        """
        return self._run(self._call(timeout).pool_batch(requests))

    def explain(
        self, input_size: Size, output_size: Size, *, timeout: float | None = None
    ) -> list[AxisExplanation]:
        """Returns each axis's windows, and the fixed pool that equals them if there is one."""
        return self._run(self._call(timeout).explain(input_size, output_size))

    def get_info(self, *, timeout: float | None = None) -> ServerInfo:
        """Returns the server's version and limits."""
        return self._run(self._call(timeout).get_info())

    def close(self) -> None:
        """Closes the connections, and so cancels calls in flight. A later call connects again.

        Unpickled copies share their connections within a process, and leave them open.
        """
        self._close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self, steps: Steps[_T]) -> _T:
        outcome: Any = None
        while True:
            try:
                step = _advance(steps, outcome)
            except StopIteration as done:
                return done.value  # type: ignore[no-any-return]
            try:
                outcome = self._perform(step)
            except (grpc.RpcError, _errors.Error) as error:
                outcome = error

    def _perform(self, step: Step) -> Any:
        if not isinstance(step, tuple):
            return time.sleep(step)
        rpc, channel, timeout = step
        if isinstance(rpc, Shared):
            with SharedCall(rpc.memory, rpc.job, timeout) as shared:
                return shared.run()
        if isinstance(rpc, Unary):
            return channel.unary_unary(_SERVICE + rpc.method)(rpc.message, timeout)
        call = channel.stream_stream(_STREAM)(rpc.job.stream(rpc.chunk_bytes), timeout)
        try:
            return Reply(rpc.job).read_stream(call)
        finally:
            call.cancel()


class AsyncClient(_BaseClient):
    """`Client` for asyncio. Cancelling a task cancels its call."""

    adaptive_max_pool1d: _functions.AsyncMaxPool = _functions.method("max", 1)
    adaptive_max_pool2d: _functions.AsyncMaxPool = _functions.method("max", 2)
    adaptive_max_pool3d: _functions.AsyncMaxPool = _functions.method("max", 3)
    adaptive_avg_pool1d: _functions.AsyncAvgPool = _functions.method("avg", 1)
    adaptive_avg_pool2d: _functions.AsyncAvgPool = _functions.method("avg", 2)
    adaptive_avg_pool3d: _functions.AsyncAvgPool = _functions.method("avg", 3)

    async def pool(
        self,
        input: ArrayT,
        specs: Spec | Sequence[Spec],
        *,
        name: str | None = None,
        timeout: float | None = None,
    ) -> list[Result[ArrayT]]:
        """As `Client.pool`."""
        return await self._run(self._call(timeout).pool(Request(input, specs, name)))

    async def pool_batch(
        self, requests: Iterable[Request[ArrayT]], *, timeout: float | None = None
    ) -> list[Outcome[ArrayT]]:
        """As `Client.pool_batch`."""
        return await self._run(self._call(timeout).pool_batch(requests))

    async def explain(
        self, input_size: Size, output_size: Size, *, timeout: float | None = None
    ) -> list[AxisExplanation]:
        """As `Client.explain`."""
        return await self._run(self._call(timeout).explain(input_size, output_size))

    async def get_info(self, *, timeout: float | None = None) -> ServerInfo:
        """As `Client.get_info`."""
        return await self._run(self._call(timeout).get_info())

    async def close(self) -> None:
        """As `Client.close`."""
        await asyncio.to_thread(self._close)

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _run(self, steps: Steps[_T]) -> _T:
        outcome: Any = None
        while True:
            try:
                step = _advance(steps, outcome)
            except StopIteration as done:
                return done.value  # type: ignore[no-any-return]
            try:
                outcome = await self._perform(step)
            except (grpc.RpcError, _errors.Error) as error:
                outcome = error

    async def _perform(self, step: Step) -> Any:
        if not isinstance(step, tuple):
            return await asyncio.sleep(step)
        # These are blocking channels, because grpc.aio replaces the status of a stream that the
        # server ends early with INTERNAL (grpc/grpc#36066), and would read inputs on the loop.
        rpc, channel, timeout = step
        if isinstance(rpc, Shared):
            with SharedCall(rpc.memory, rpc.job, timeout) as shared:
                running = asyncio.wrap_future(rpc.memory.threads.submit(shared.run))
                try:
                    # The call cannot watch its own deadline while it waits for a thread.
                    return await asyncio.wait_for(running, timeout)
                except asyncio.TimeoutError:
                    raise _errors.DeadlineExceededError("the deadline passed") from None
        if isinstance(rpc, Unary):
            call = channel.unary_unary(_SERVICE + rpc.method).future(rpc.message, timeout)
            ended: Future[None] = Future()
            ended.set_running_or_notify_cancel()
            call.add_done_callback(lambda _: ended.set_result(None))
            try:
                await asyncio.wrap_future(ended)
                return call.result()
            finally:
                call.cancel()
        call = channel.stream_stream(_STREAM)(rpc.job.stream(rpc.chunk_bytes), timeout)
        # Behind other work in the loop's own executor, a reply would hold the server's memory.
        reader = ThreadPoolExecutor(1)
        try:
            return await asyncio.wrap_future(reader.submit(Reply(rpc.job).read_stream, call))
        finally:
            call.cancel()
            reader.shutdown(wait=False)


def _advance(steps: Steps[Any], outcome: Any) -> Step:
    return steps.throw(outcome) if isinstance(outcome, Exception) else steps.send(outcome)
