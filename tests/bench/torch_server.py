"""The baseline that people write today: Python grpcio in front of PyTorch.

It serves `Pool` for adaptive max and avg, on generated stubs, in a process of its own:

    with TorchServer() as server:
        output, indices = server.pool(x, "avg", (6, 6))
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import ml_dtypes  # noqa: F401  (It teaches NumPy the name "bfloat16".)
import numpy as np

from adaptpool.v1 import pooling_pb2, pooling_pb2_grpc

NO_MESSAGE_LIMIT = [("grpc.max_receive_message_length", -1), ("grpc.max_send_message_length", -1)]


def to_message(array):
    dtype = f"DTYPE_{array.dtype.name.upper()}"
    return pooling_pb2.Tensor(dtype=dtype, shape=array.shape, data=array.tobytes())


def from_message(tensor):
    dtype = pooling_pb2.Dtype.Name(tensor.dtype).removeprefix("DTYPE_").lower()
    return np.frombuffer(tensor.data, dtype).reshape(tensor.shape)


class TorchServer:
    """Runs the service on a free loopback port until the end of a `with`, and is its client."""

    def __init__(self):
        self._process = subprocess.Popen(
            [sys.executable, "-W", "ignore", "-m", "tests.bench.torch_server"],
            cwd=Path(__file__).resolve().parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.address = self._process.stdout.readline().strip()
        if not self.address:
            raise RuntimeError(f"the PyTorch server exited with status {self._process.wait()}")
        self._channel = grpc.insecure_channel(self.address, NO_MESSAGE_LIMIT)
        self._stub = pooling_pb2_grpc.PoolingServiceStub(self._channel)

    def pool(self, array, op, size, *, indices=False, channels_last=False):
        """The output, and the indices or None. `size` may hold None."""
        spec = pooling_pb2.Spec(
            reduction=f"REDUCTION_{op.upper()}",
            output_size=[-1 if length is None else length for length in size],
            axis=-len(size) - 1 if channels_last else None,
            return_indices=indices,
        )
        reply = self._stub.Pool(pooling_pb2.PoolRequest(input=to_message(array), specs=[spec]))
        result = reply.results[0]
        return from_message(result.output), from_message(result.indices) if indices else None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._channel.close()
        self._process.communicate()


def serve():
    """Prints the address, and serves until standard input ends."""
    # Here, so that the caller's process need not load PyTorch.
    from tests.bench.torch_pooling import to_numpy, to_torch, torch_pool

    class Service(pooling_pb2_grpc.PoolingServiceServicer):
        def Pool(self, request, context):
            (spec,) = request.specs
            outputs = torch_pool(
                to_torch(from_message(request.input)),
                pooling_pb2.Reduction.Name(spec.reduction).removeprefix("REDUCTION_").lower(),
                [None if length == -1 else length for length in spec.output_size],
                indices=spec.return_indices,
                channels_last=spec.HasField("axis"),
            )
            tensors = [to_message(to_numpy(output)) for output in outputs]
            fields = dict(zip(("output", "indices"), tensors, strict=False))
            return pooling_pb2.PoolResponse(results=[pooling_pb2.Result(**fields)])

    server = grpc.server(ThreadPoolExecutor(2), options=NO_MESSAGE_LIMIT)
    pooling_pb2_grpc.add_PoolingServiceServicer_to_server(Service(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"127.0.0.1:{port}", flush=True)
    sys.stdin.read()
    server.stop(None).wait()


if __name__ == "__main__":
    serve()
