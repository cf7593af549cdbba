"""Requests that several of the server's tests send."""

import numpy as np

from adaptpool.v1 import pooling_pb2 as pb
from tests.support.plain_client import OpenStream, chunks, max_header, max_request

ONE = np.float32([1])
# The least input with which a stream takes its place and its share of the budget.
OPENING = np.ones(1 << 14, np.float32)
MIB_OF_FLOATS = 1 << 18
ROOM_FOR_ENDLESS = ("--max-work", 10**13, "--memory-budget", "8GiB")


def holding_stream(stub, output_size):
    """A stream that the server admits, and that gives that many ones once it is finished."""
    return OpenStream(stub, max_header(OPENING.shape, output_size), *chunks(OPENING.tobytes()))


def whole_spans(x, count):
    """Spans that each read all of a signal. The engine shares no work between them."""
    return np.tile(np.int32([0, len(x)]), (count, 1))


def rereading_request(x, count):
    request, spans = max_request(x), whole_spans(x, count)
    request.specs[0].spans.add(dtype=pb.DTYPE_INT32, shape=spans.shape, data=spans.tobytes())
    return request


def endless_request():
    """It reads 2 * 10**12 elements: far longer than a test waits."""
    return rereading_request(np.zeros(4_000_000, np.float32), 500_000)
