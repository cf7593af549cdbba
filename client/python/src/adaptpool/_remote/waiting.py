"""How a call waits, which is all that the blocking client and the asyncio client differ in."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

from adaptpool import _errors

_T = TypeVar("_T")


def finish(call: Coroutine[Any, Any, _T]) -> _T:
    """Runs a call that waits by `Blocking`, and so needs no event loop."""
    try:
        call.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise AssertionError("a blocking call was suspended")


class Blocking:
    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def unary(self, method: Any, *arguments: Any) -> Any:
        return method(*arguments)

    async def run(self, work: Callable[[], _T], *_: Any) -> _T:
        return work()


class Asyncio:
    """It uses blocking channels, because grpc.aio replaces the status of a stream that the server
    ends early with INTERNAL (grpc/grpc#36066), and would read inputs on the loop.
    """

    sleep = staticmethod(asyncio.sleep)

    async def unary(self, method: Any, *arguments: Any) -> Any:
        call = method.future(*arguments)
        ended: Future[None] = Future()
        ended.set_running_or_notify_cancel()
        call.add_done_callback(lambda _: ended.set_result(None))
        try:
            await asyncio.wrap_future(ended)
            return call.result()
        finally:
            call.cancel()

    async def run(
        self, work: Callable[[], _T], threads: Executor | None = None, timeout: float | None = None
    ) -> _T:
        if threads is None:
            # Behind other work in the loop's own executor, a reply would hold the server's memory.
            running = (own := ThreadPoolExecutor(1)).submit(work)
            own.shutdown(wait=False)
            return await asyncio.wrap_future(running)
        try:
            # The work cannot watch its own deadline while it waits for a thread.
            return await asyncio.wait_for(asyncio.wrap_future(threads.submit(work)), timeout)
        except asyncio.TimeoutError:
            raise _errors.DeadlineExceededError("the deadline passed") from None
