"""Requests that several of the server's tests send."""

import numpy as np

from adaptpool.v1 import pooling_pb2 as pb
from tests.support.plain_client import max_request

ONE = np.float32([1])
MIB_OF_FLOATS = 1 << 18
ROOM_FOR_ENDLESS = ("--max-work", 10**13, "--memory-budget", "8GiB")


def endless_request():
    """Fixed pools that read 4 * 10**12 elements: far longer than a test waits."""
    request = max_request(np.zeros(4_000_000, np.float32))
    request.specs[0].MergeFrom(pb.Spec(kernel=[3_900_000], stride=[1], return_indices=True))
    request.specs.extend([request.specs[0]] * 9)
    return request
