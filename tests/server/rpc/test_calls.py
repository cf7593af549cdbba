import json
import random
import subprocess

import grpc
import numpy as np
import pytest

from adaptpool.v1 import pooling_pb2 as pb
from tests.server.refusals import fails_with
from tests.support.plain_client import (
    OpenStream,
    chunks,
    connect,
    max_header,
    max_request,
    open_channel,
    pool_tiny,
    reply_bytes,
)

HEADER = max_header((2, 4), 2)
DATA = np.arange(8, dtype=np.float32).tobytes()


@pytest.fixture(scope="module")
def stub(server):
    return connect(server.address)


@pytest.fixture
def grpcurl(require_tool, server):
    def call(*arguments, data=None):
        options = ["-plaintext", *(["-d", data] if data else [])]
        command = [require_tool("grpcurl"), *options, server.address, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    return call


def test_grpcurl_pools_values_typed_by_hand(grpcurl):
    request = """{"input": {"shape": [1,1,5], "values": [1,5,2,4,3]},
  "specs": [{"reduction": "REDUCTION_MAX", "output_size": [3], "return_indices": true}]}"""
    (result,) = json.loads(grpcurl("adaptpool.v1.PoolingService/Pool", data=request))["results"]
    assert result["output"]["values"] == [5, 5, 4]
    assert result["indices"]["values"] == [1, 1, 3]


def test_grpcurl_finds_the_services_and_checks_health(grpcurl):
    assert {"adaptpool.v1.PoolingService", "grpc.health.v1.Health"} < set(grpcurl("list").split())
    assert json.loads(grpcurl("grpc.health.v1.Health/Check")) == {"status": "SERVING"}


@pytest.mark.parametrize(
    ("dtype", "largest", "beyond"),
    [("FLOAT32", 3.4028235e38, 1e39), ("BFLOAT16", 3.39e38, 3.4e38), ("FLOAT16", 65519, 65520)],
)
def test_a_value_beyond_a_float_dtype_is_refused(stub, dtype, largest, beyond):
    def pool(*values):
        x = pb.Tensor(dtype=f"DTYPE_{dtype}", shape=[len(values)], values=values)
        spec = pb.Spec(reduction=pb.REDUCTION_MAX, output_size=[-1])
        return list(stub.Pool(pb.PoolRequest(input=x, specs=[spec])).results[0].output.values)

    assert pool(largest, -np.inf) == [pytest.approx(largest, rel=0.01), -np.inf]
    for value in (beyond, -beyond):
        with fails_with("INVALID_ARGUMENT", "input.values[1]", f"{dtype.lower()} cannot hold"):
            pool(0, value)


def test_a_mask_typed_by_hand_leaves_cells_out(stub):
    x = pb.Tensor(shape=[4], values=[np.nan, 9, 2, 4])
    mask = pb.Tensor(shape=[4], values=[0, 0, 1, 1])
    spec = pb.Spec(reduction=pb.REDUCTION_AVG, output_size=[1], mask=mask)
    assert stub.Pool(pb.PoolRequest(input=x, specs=[spec])).results[0].output.values == [3]


def test_a_mask_may_pass_the_limit_on_entries_on_every_method(stub):
    x = np.random.default_rng(4).standard_normal((5, 1_000_000), np.float32)
    keep = x < 1
    expected = np.where(keep, x, -np.inf).max(axis=1).tobytes()
    request, header = max_request(x, 1), max_header(x.shape, 1)
    for spec in (request.specs[0], header.header.specs[0]):
        spec.mask.CopyFrom(pb.Tensor(dtype=pb.DTYPE_UINT8, shape=x.shape, data=keep.tobytes()))
    reply = stub.Pool(request)
    assert reply.results[0].output.data == expected
    assert stub.PoolBatch(pb.PoolBatchRequest(requests=[request])).items[0].response == reply
    assert OpenStream(stub, header).finish(*chunks(x.tobytes())) == expected


def test_explains_without_a_tensor(stub):
    (axis,) = stub.Explain(pb.ExplainRequest(input_size=[5], output_size=[3])).axes
    assert [(window.start, window.end) for window in axis.windows] == [(0, 2), (1, 4), (3, 5)]
    assert axis.fixed == pb.FixedPool(kernel=3, stride=2, padding=1)
    with fails_with("INVALID_ARGUMENT", "input_size"):
        stub.Explain(pb.ExplainRequest(input_size=[0], output_size=[3]))


# From a job that runs inline to one that takes the slowest lane's threads.
@pytest.mark.parametrize("shape", [(3, 32), (100, 1000), (1, 3_000_000), (5000, 1200)])
def test_every_method_gives_numpys_result(stub, shape):
    x = np.random.default_rng(1).standard_normal(shape, np.float32)
    expected = x.reshape(shape[0], 4, -1).max(axis=2).tobytes()
    request = max_request(x, 4, name="job")

    reply = stub.Pool(request)
    assert (reply.name, reply.results[0].output.data) == ("job", expected)
    items = stub.PoolBatch(pb.PoolBatchRequest(requests=[request, request])).items
    assert [item.response for item in items] == [reply, reply]
    for size in random.Random(2).sample(range(x.nbytes // 100, x.nbytes), 3):
        messages = [max_header(shape, 4), *chunks(x.tobytes(), size)]
        assert reply_bytes(stub.PoolStream(iter(messages))) == expected


def test_a_batch_shared_between_threads_keeps_its_order(stub):
    inputs = np.random.default_rng(3).standard_normal((100, 50, 1000), np.float32)
    batch = pb.PoolBatchRequest(requests=[max_request(x, 1) for x in inputs])
    outputs = [item.response.results[0].output.data for item in stub.PoolBatch(batch).items]
    assert outputs == [x.max(axis=1).tobytes() for x in inputs]


def test_a_bad_item_fails_alone(stub):
    x = np.float32([1, 2])
    batch = [max_request(x, 1), max_request(x, 1, 1, name="bad"), max_request(x, 1 << 40)]
    good, bad, huge = stub.PoolBatch(pb.PoolBatchRequest(requests=batch)).items
    assert (good.code, good.response.results[0].output.data) == (0, np.float32(2).tobytes())
    assert (bad.code, bad.response.name) == (3, "bad")
    assert "specs[0].output_size" in bad.message
    assert huge.code == 8
    assert not stub.PoolBatch(pb.PoolBatchRequest()).items


def test_a_stream_takes_single_bytes_and_empty_chunks(stub):
    x = np.arange(200, dtype=np.float32)
    messages = [max_header(x.shape, 2), pb.PoolStreamRequest(chunk=b""), *chunks(x.tobytes(), 1)]
    assert reply_bytes(stub.PoolStream(iter(messages))) == np.float32([99, 199]).tobytes()


def test_a_large_output_returns_in_chunks_after_its_header(stub):
    messages = [max_header((2,), 1_000_000, name="up"), *chunks(np.float32([1, 2]).tobytes())]
    header, *rest = stub.PoolStream(iter(messages))
    assert (header.header.name, header.header.results[0].output.shape) == ("up", [1_000_000])
    assert max(len(reply.chunk) for reply in rest) <= 1 << 20
    assert reply_bytes(rest) == np.float32([1, 2]).repeat(500_000).tobytes()


def test_an_empty_tensor_needs_no_chunk(stub):
    (reply,) = stub.PoolStream(iter([max_header((0, 4), 2)]))
    assert reply.header.results[0].output.shape == [0, 2]


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ([], "without a header"),
        (chunks(DATA), "needs a header first"),
        ([HEADER, HEADER], "second header"),
        ([HEADER], "too short: it ended after 0 bytes, but the input float32 [2,4] has 32"),
        ([HEADER, *chunks(DATA[:-1])], "too short: it ended after 31 bytes"),
        ([HEADER, *chunks(DATA + b"!", 8)], "too long: it has sent 33 bytes"),
        ([HEADER, pb.PoolStreamRequest()], "header"),
        ([max_header((2, 4), 1, 1, 1)], "specs[0].output_size"),
        ([pb.PoolStreamRequest(header=max_request(np.float32([1]), 1))], "data"),
    ],
)
def test_a_bad_stream_is_told_why(stub, messages, words):
    with fails_with("INVALID_ARGUMENT", words):
        list(stub.PoolStream(iter(messages)))
    pool_tiny(stub)


def test_a_bad_header_is_refused_before_any_chunk_is_sent(stub):
    with fails_with("INVALID_ARGUMENT", "output_size"):
        next(OpenStream(stub, max_header((4,), -2)).replies)


@pytest.mark.parametrize("method", ["Pool", "PoolBatch", "PoolStream", "Explain", "GetInfo"])
def test_bytes_that_are_no_message_are_invalid(server, method):
    call = open_channel(server.address).unary_unary(f"/adaptpool.v1.PoolingService/{method}")
    with fails_with("INVALID_ARGUMENT"):
        call(b"\xff\xff\xff")


def test_a_unary_call_needs_a_message(server):
    call = open_channel(server.address).stream_unary("/adaptpool.v1.PoolingService/Pool")
    with fails_with("INVALID_ARGUMENT", "no request message"):
        call(iter([]))


def test_a_compressed_request_is_refused(stub):
    request = max_request(np.zeros(100_000, np.float32), 1)
    with fails_with("UNIMPLEMENTED", "gzip"):
        stub.Pool(request, compression=grpc.Compression.Gzip)
