"""Calls the server through generated stubs alone: no retries, no splitting, no checks."""

import queue
from collections.abc import Iterator
from typing import Any

import grpc
import numpy as np
import numpy.typing as npt

from adaptpool.v1 import pooling_pb2 as pb
from adaptpool.v1.pooling_pb2_grpc import PoolingServiceStub
from tests.support.server_process import PATIENCE_SECONDS

Array = npt.NDArray[np.float32]


def open_channel(
    address: str, credentials: grpc.ChannelCredentials | None = None, **options: int
) -> grpc.Channel:
    """A channel with a connection of its own. `options` are gRPC's, less the "grpc." prefix."""
    options = {"max_receive_message_length": -1, "use_local_subchannel_pool": 1, **options}
    arguments = [(f"grpc.{name}", value) for name, value in options.items()]
    if credentials:
        return grpc.secure_channel(address, credentials, arguments)
    return grpc.insecure_channel(address, arguments)


def connect(address: str, credentials: grpc.ChannelCredentials | None = None) -> Any:
    return PoolingServiceStub(open_channel(address, credentials))


def max_request(x: Array, *size: int, name: str = "") -> pb.PoolRequest:
    request = max_header(x.shape, *size, name=name).header
    request.input.data = x.tobytes()
    return request


def max_header(shape: tuple[int, ...], *size: int, name: str = "") -> pb.PoolStreamRequest:
    return pb.PoolStreamRequest(
        header=pb.PoolRequest(
            input=pb.Tensor(dtype=pb.DTYPE_FLOAT32, shape=shape),
            specs=[pb.Spec(reduction=pb.REDUCTION_MAX, output_size=size)],
            name=name,
        )
    )


def chunks(data: bytes, size: int = 1 << 20) -> list[pb.PoolStreamRequest]:
    return [pb.PoolStreamRequest(chunk=data[i : i + size]) for i in range(0, len(data), size)]


def pool_tiny(stub: Any, name: str = "") -> None:
    """Makes one small call, and checks its result."""
    request = max_request(np.float32([1, 5, 2, 4, 3]), 3, name=name)
    reply = stub.Pool(request, timeout=PATIENCE_SECONDS)
    assert reply.results[0].output.data == np.float32([5, 5, 4]).tobytes()


def reply_bytes(replies: Iterator[pb.PoolStreamResponse]) -> bytes:
    return b"".join(reply.chunk for reply in replies)


class OpenStream:
    """A PoolStream call that is fed by hand. `replies` is gRPC's call object."""

    def __init__(self, stub: Any, *messages: pb.PoolStreamRequest, timeout: float = 120) -> None:
        self._messages: queue.SimpleQueue[pb.PoolStreamRequest | None] = queue.SimpleQueue()
        messages_left = self._messages
        self.replies = stub.PoolStream(iter(messages_left.get, None), timeout=timeout)
        self.replies.add_done_callback(lambda _: messages_left.put(None))
        self.send(*messages)

    def send(self, *messages: pb.PoolStreamRequest) -> None:
        for message in messages:
            self._messages.put(message)

    def close(self) -> None:
        self._messages.put(None)

    def finish(self, *messages: pb.PoolStreamRequest) -> bytes:
        """Sends the rest, closes this side, and returns the reply's chunks joined."""
        self.send(*messages)
        self.close()
        return reply_bytes(self.replies)
