"""Calls that name a file, by each method that takes one."""

import numpy as np

from adaptpool.v1 import pooling_pb2 as pb
from tests.support.server_process import PATIENCE_SECONDS

MAX_OF_ROWS = pb.Spec(reduction=pb.REDUCTION_MAX, output_size=[1])


def request(name, **fields):
    return pb.PoolRequest(file=pb.File(name=name, **fields), specs=[MAX_OF_ROWS])


def pool(stub, name, **fields):
    return stub.Pool(request(name, **fields), timeout=PATIENCE_SECONDS).results[0].output.data


def pool_stream(stub, name, **fields):
    header = pb.PoolStreamRequest(header=request(name, **fields))
    return b"".join(m.chunk for m in stub.PoolStream(iter([header]), timeout=PATIENCE_SECONDS))


def pool_batch(stub, *requests):
    return stub.PoolBatch(pb.PoolBatchRequest(requests=requests), timeout=PATIENCE_SECONDS).items


def rows(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def expected(x):
    return x.max(-1).astype(x.dtype.newbyteorder("=")).tobytes()
