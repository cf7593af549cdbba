"""Stands before a real server, and fails some of its unary pooling calls."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from tests.support.plain_client import open_channel


@contextlib.contextmanager
def flaky_proxy(
    address: str, delays: Iterable[float], code: str = "UNAVAILABLE", message: str = "going away"
) -> Iterator[str]:
    """Gives its own address. Each of `delays` is the seconds until one call fails with `code`."""
    delays_left = iter(delays)
    service = "adaptpool.v1.PoolingService"

    def relay(method: str) -> Any:
        def answer(request: bytes, context: grpc.ServicerContext) -> Any:
            if method != "GetInfo" and (delay := next(delays_left, None)) is not None:
                time.sleep(delay)
                context.abort(grpc.StatusCode[code], message)
            forward: Any = channel.unary_unary(f"/{service}/{method}")
            return forward(request)

        return grpc.unary_unary_rpc_method_handler(answer)

    with open_channel(address) as channel, ThreadPoolExecutor(2) as threads:
        relays = {method: relay(method) for method in ("GetInfo", "Pool", "PoolBatch")}
        stream: Any = channel.stream_stream(f"/{service}/PoolStream")
        relays["PoolStream"] = grpc.stream_stream_rpc_method_handler(lambda sent, _: stream(sent))
        proxy = grpc.server(threads, [grpc.method_handlers_generic_handler(service, relays)])
        port = proxy.add_insecure_port("127.0.0.1:0")
        proxy.start()
        try:
            yield f"127.0.0.1:{port}"
        finally:
            proxy.stop(None).wait()
