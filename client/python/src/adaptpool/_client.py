"""The blocking client and the asyncio client."""

import asyncio
import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Coroutine, Iterable, Sequence
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from adaptpool import _functions, _pyramid
from adaptpool._arrays import Array, is_dask
from adaptpool._dispatch import pool_lazily
from adaptpool._remote.calls import Call, Outcome, Session
from adaptpool._remote.metadata import Unsaved, merge
from adaptpool._remote.replicas import FilePath, Replicas
from adaptpool._remote.shared_memory import SharedMemory, socket_path
from adaptpool._remote.waiting import Asyncio, Blocking, finish
from adaptpool._remote.wire import Job
from adaptpool._reports import AxisExplanation, ServerInfo
from adaptpool._request import ArrayT, Metadata, Request, Result
from adaptpool._spec import Size, Spec

_P = ParamSpec("_P")
_T = TypeVar("_T")
_T_co = TypeVar("_T_co", covariant=True)
_Later = Coroutine[Any, Any, _T]


@functools.lru_cache(maxsize=64)
def _unpickle(kind: type["_BaseClient"], target: str, *options: tuple[str, Any]) -> "_BaseClient":
    """Dask unpickles a client for each task. As one, they keep their connections and take turns."""
    client = kind(target, **dict(options))
    client._is_shared = True
    return client


class _Method(Protocol[_T_co]):
    @overload
    def __get__(self, client: "Client | None", kind: Any) -> _T_co: ...
    @overload
    def __get__(self, client: "AsyncClient", kind: Any) -> Callable[..., _Later[Any]]: ...


def _method(function: _T) -> _Method[_T]:
    """One of the package's functions, as a method of either client."""
    own: Any = function

    @functools.wraps(own)
    def method(self: Any, /, *given: Any, **named: Any) -> Any:
        return own(*given, client=self, **named)

    first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    rest = [each for each in inspect.signature(own).parameters.values() if each.name != "client"]
    vars(method)["__signature__"] = inspect.Signature([first, *rest])
    return cast(_Method[_T], method)


def _blocking(
    method: Callable[Concatenate[Any, _P], _Later[_T]],
) -> Callable[Concatenate[Any, _P], _T]:
    return functools.wraps(method)(lambda *given, **named: finish(method(*given, **named)))


class _BaseClient:
    _is_shared = False
    adaptive_max_pool1d = _method(_functions.adaptive_max_pool1d)
    adaptive_max_pool2d = _method(_functions.adaptive_max_pool2d)
    adaptive_max_pool3d = _method(_functions.adaptive_max_pool3d)
    adaptive_avg_pool1d = _method(_functions.adaptive_avg_pool1d)
    adaptive_avg_pool2d = _method(_functions.adaptive_avg_pool2d)
    adaptive_avg_pool3d = _method(_functions.adaptive_avg_pool3d)
    max_pool1d = _method(_functions.max_pool1d)
    max_pool2d = _method(_functions.max_pool2d)
    max_pool3d = _method(_functions.max_pool3d)
    avg_pool1d = _method(_functions.avg_pool1d)
    avg_pool2d = _method(_functions.avg_pool2d)
    avg_pool3d = _method(_functions.avg_pool3d)
    segment_pool = _method(_functions.segment_pool)
    pyramid = _method(_pyramid.pyramid)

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
        metadata: Metadata | None = None,
    ) -> None:
        """Checks the options and the TLS files. Connecting is left to the first call.

        Args:
            target: Any gRPC target, or `A,B` for replicas. Calls go round-robin over all of their
                addresses. The default is $ADAPTPOOL_SERVER, or else 127.0.0.1:50051.
            timeout: Seconds allowed for one call, retries included. None is no deadline, and so is
                more than a year.
            retry_for: Seconds for which a call is retried while the servers are busy or gone. A
                client that has never reached one gives up after about 4 s, if that is less.
            tls: Use TLS with the default authorities. Any of the files implies TLS.
            tls_ca: A PEM file of the authorities to trust.
            tls_cert: A PEM certificate for mutual TLS.
            tls_key: Its key. All three files are read again when they change.
            metadata: Headers for every call, such as a gateway's token. A call's own `metadata`
                adds to them, or replaces those with its keys. A pickle of the client lacks them,
                so a saved layer holds no token. Multiprocessing and lazy arrays carry them along.
        """
        if target is None:
            target = os.environ.get("ADAPTPOOL_SERVER") or "127.0.0.1:50051"
        self.target = target
        paths = {"tls_ca": tls_ca, "tls_key": tls_key, "tls_cert": tls_cert}
        files = {name: p if p is None else os.path.abspath(p) for name, p in paths.items()}
        options = {"timeout": timeout, "retry_for": retry_for, "tls": tls} | files
        self._options: Any = options | {"metadata": Unsaved(merge((), metadata))}
        replicas = Replicas(target, list(files.values()) if tls or any(files.values()) else [])
        memory_path = None if replicas.tls_files else socket_path(target)
        self._memory = SharedMemory(memory_path) if memory_path else None
        waiting = Asyncio() if isinstance(self, AsyncClient) else Blocking()
        self._session = Session(replicas, retry_for, self._memory, waiting)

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

    def _call(self, timeout: float | None, metadata: Metadata | None) -> Call:
        timeout = self._options["timeout"] if timeout is None else timeout
        return Call(self._session, timeout, merge(self._options["metadata"], metadata))


class AsyncClient(_BaseClient, contextlib.AbstractAsyncContextManager["AsyncClient"]):
    """`Client` for asyncio. Cancelling a task cancels its call."""

    async def pool(
        self,
        input: ArrayT,
        specs: Spec | Sequence[Spec],
        *,
        name: str | None = None,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> list[Result[ArrayT]]:
        """Returns one result per spec. The input may have any size, and is sent once.

        In its place, a `File` names a tensor that the server reads for itself.
        """
        if is_dask(input) and isinstance(self._session.waiting, Blocking):
            headers = merge(self._options["metadata"], metadata)  # Workers unpickle the client.
            return pool_lazily(
                self.pool, input, specs, name=name, timeout=timeout, metadata=headers
            )
        return await self._call(timeout, metadata).pool(Job(Request(input, specs, name)))

    async def pool_batch(
        self,
        requests: Iterable[Request[ArrayT]],
        *,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> list[Outcome[ArrayT]]:
        """Returns, for each request, its results or the error that it alone failed with.

        Small requests travel together. A failure of the whole batch, such as a timeout, is raised.
        Unless `requests` is a sequence, each input is copied as it is taken.
        """
        return await self._call(timeout, metadata).pool_batch(requests)

    async def explain(
        self,
        input_size: Size,
        output_size: Size,
        *,
        timeout: float | None = None,
        metadata: Metadata | None = None,
    ) -> list[AxisExplanation]:
        """Returns each axis's windows, and the fixed pool that equals them if there is one."""
        return await self._call(timeout, metadata).explain(input_size, output_size)

    async def get_info(
        self, *, timeout: float | None = None, metadata: Metadata | None = None
    ) -> ServerInfo:
        """Returns the server's version and limits."""
        return await self._call(timeout, metadata).get_info()

    async def close(self) -> None:
        """As `Client.close`."""
        await asyncio.to_thread(Client.close, self)

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class Client(_BaseClient, contextlib.AbstractContextManager["Client"]):
    """A client of an adaptpool server. Threads may share it, and it can be pickled."""

    pool = _blocking(AsyncClient.pool)
    pool_batch = _blocking(AsyncClient.pool_batch)
    explain = _blocking(AsyncClient.explain)
    get_info = _blocking(AsyncClient.get_info)

    def close(self: _BaseClient) -> None:
        """Closes the connections, and so cancels calls in flight. A later call connects again.

        Unpickled copies share their connections within a process, and leave them open.
        """
        if not self._is_shared:
            self._session.replicas.close()
            if self._memory:
                self._memory.close()

    def __exit__(self, *exception: object) -> None:
        self.close()
