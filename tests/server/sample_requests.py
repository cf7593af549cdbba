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


def endless_request():
    """Fixed pools that read 4 * 10**12 elements: far longer than a test waits."""
    request = max_request(np.zeros(4_000_000, np.float32))
    request.specs[0].MergeFrom(pb.Spec(kernel=[3_900_000], stride=[1], return_indices=True))
    request.specs.extend([request.specs[0]] * 9)
    return request
