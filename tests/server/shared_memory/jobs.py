"""Jobs whose results are known, for the tests of shared memory."""

import numpy as np

from adaptpool.v1 import pooling_pb2 as pb
from tests.support.plain_client import max_header
from tests.support.plain_memory_client import MemoryConnection, Region

INVALID_ARGUMENT, NOT_FOUND, RESOURCE_EXHAUSTED, FAILED_PRECONDITION, UNAVAILABLE = 3, 5, 8, 9, 14
TINY_INPUT = np.float32([1, 5, 2, 4, 3]).tobytes()
TINY_OUTPUT = np.float32([5, 5, 4]).tobytes()
MORE = pb.MemoryResponse()


def calls(code):
    return f'adaptpool_calls_total{{code="{code}",method="SharedMemory"}}'


def tiny_job(outputs, source):
    return pb.MemoryRequest(header=max_header((5,), 3).header, outputs=outputs, input=source)


def tiny_region(address):
    """The tiny job's input is at 64, after room for its output."""
    region = Region(address, 128)
    region.memory[64:84] = TINY_INPUT
    return region


def assert_pools(address, connection=None, region=None):
    region = region or tiny_region(address)
    region.memory[:12] = bytes(12)
    response = (connection or MemoryConnection(address)).ask(tiny_job(region[:64], region[64:84]))
    assert response.response.results[0].output.shape == [3], response
    assert region.memory[:12] == TINY_OUTPUT


def endless_job(address):
    """Takes minutes with a --max-work to match, and its region, whose outputs come first."""
    length = 1 << 22
    boxes = pb.Tensor(shape=[100_000, 5], values=[0, 0, 0, length, 7] * 100_000)
    header = pb.PoolRequest(
        input=pb.Tensor(dtype=pb.DTYPE_UINT8, shape=[1, 1, 8, length]),
        specs=[pb.Spec(reduction=pb.REDUCTION_MAX, output_size=[1, 1], regions=boxes)],
    )
    region = Region(address, 9 * length)
    return pb.MemoryRequest(header=header, outputs=region[:length], input=region[length:]), region
