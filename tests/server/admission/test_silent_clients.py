"""Clients that have sent nothing, or next to nothing, lock no one out."""

import contextlib
import queue
import socket
import struct

import numpy as np
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from adaptpool.v1 import pooling_pb2 as pb
from tests.server.sample_requests import MIB_OF_FLOATS, ONE
from tests.server.shared_memory.jobs import MORE, assert_pools
from tests.support import http2
from tests.support.inference_client import (
    MAX_1D,
    WITH_HTTP,
    binary_body,
    fetch,
    infer_tiny,
    post_head,
)
from tests.support.observe import (
    BUDGET_USED,
    CALLS_IN_PROGRESS,
    CALLS_WAITING,
    WITH_METRICS,
    open_descriptors,
    scrape,
    wait_for_metric,
    wait_until,
    wait_until_idle,
)
from tests.support.plain_client import (
    OpenStream,
    chunks,
    connect,
    max_header,
    max_request,
    open_channel,
    pool_tiny,
)
from tests.support.plain_memory_client import MemoryConnection, Region
from tests.support.server_process import PATIENCE_SECONDS

SILENT, MAX_CALLS, MAX_REFLECTION_CALLS = 300, 128, 256
POOLING = "/adaptpool.v1.PoolingService"
REFLECTION = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
LIST_SERVICES = b"\x3a\x00"
# A few clients that were given what they announce would take all of the budget.
ANNOUNCED = 4 << 20
HEADER = max_header((ANNOUNCED // 4,), ANNOUNCED // 4)
SIGNAL = np.arange(MIB_OF_FLOATS, dtype=np.float32)


@pytest.fixture
def start(start_server, tmp_path):
    """start(*flags) gives a server with every front end, which never gives up on a client."""
    listeners = ("--listen", "127.0.0.1:0", "--listen", f"unix:{tmp_path}/s")
    limits = ("--max-calls", MAX_CALLS, "--memory-budget", "64MiB", "--stall-timeout", "1h")
    others = (*WITH_HTTP, *WITH_METRICS, "--drain-timeout", "0s", "--log-level", "error")
    return lambda *flags: start_server(*listeners, *limits, *others, *flags)


@pytest.fixture
def keep():
    """keep(socket) holds it open until the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


def dial(address, data):
    if address.startswith("unix:"):
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(address.removeprefix("unix:"))
    else:
        connection = socket.create_connection(address.split(":"), PATIENCE_SECONDS)
    connection.sendall(data)
    return connection


def await_calls(server, count=SILENT):
    """Returns once the server has seen all of the silent calls, whatever it did with them."""
    seen = (CALLS_WAITING, CALLS_IN_PROGRESS, "adaptpool_calls_total")
    wait_until(
        lambda: sum(n for name, n in scrape(server).items() if name.startswith(seen)) >= count
    )


def crowd_reflection(server, keep):
    """Opens silent calls of reflection, and returns once the last of them has begun."""
    connection = keep(http2.open_connection(server.address)[0])
    http2.start_calls(connection, REFLECTION, b"", SILENT)
    http2.await_resets(connection, SILENT - MAX_REFLECTION_CALLS)


def assert_serves_everyone(server):
    """Each call is made once, so a refusal fails the test."""
    size, expected = 8 * SIGNAL.size, SIGNAL.repeat(8).tobytes()
    stub = connect(server.address)
    assert stub.Pool(max_request(SIGNAL, size)).results[0].output.data == expected
    stream = OpenStream(stub, max_header(SIGNAL.shape, size))
    assert stream.finish(*chunks(SIGNAL.tobytes())) == expected
    assert fetch(server, MAX_1D, *binary_body(SIGNAL, output_size=size)).binary == expected
    infer_tiny(server)
    assert_pools(server.addresses[1])

    with open_channel(server.address) as channel:
        health = HealthStub(channel).Check(HealthCheckRequest(), timeout=PATIENCE_SECONDS)
        assert health.status == HealthCheckResponse.SERVING
        (services,) = channel.stream_stream(REFLECTION)(iter([LIST_SERVICES]))
        assert b"adaptpool.v1.PoolingService" in services
    wait_until_idle(server)


@pytest.mark.parametrize(
    ("data", "opens_call"),
    [
        pytest.param(b"", False, id="nothing"),
        pytest.param(post_head(ANNOUNCED)[:60], False, id="half the headers"),
        pytest.param(post_head(99), True, id="headers"),
        pytest.param(post_head(ANNOUNCED, {"Expect": "100-continue"}), True, id="a question"),
        pytest.param(post_head(ANNOUNCED) + b'{"in', True, id="a few bytes"),
        pytest.param(post_head(None, {"Transfer-Encoding": "chunked"}), True, id="no chunk"),
    ],
)
def test_http_connections_that_send(start, keep, data, opens_call):
    server = start()
    descriptors = open_descriptors(server)
    for _ in range(SILENT):
        keep(dial(server.http_address, data))
    wait_until(lambda: open_descriptors(server) >= descriptors + SILENT)
    if opens_call:
        await_calls(server)
    assert_serves_everyone(server)
    wait_for_metric(server, CALLS_WAITING, SILENT if opens_call else 0)


@pytest.mark.parametrize(
    ("path", "data"),
    [
        (f"{POOLING}/Pool", b""),
        (f"{POOLING}/PoolBatch", http2.message(bytes(ANNOUNCED))[:9]),
        (f"{POOLING}/PoolStream", b""),
        (f"{POOLING}/PoolStream", http2.message(HEADER.SerializeToString())),
        (
            f"{POOLING}/PoolStream",
            b"".join(http2.message(m.SerializeToString()) for m in [HEADER, *chunks(b"1234")]),
        ),
        ("/inference.GRPCInferenceService/ModelInfer", b""),
    ],
    ids=["Pool", "a few bytes", "PoolStream", "a header", "a short chunk", "ModelInfer"],
)
def test_pooling_calls_that_never_finish_their_request(start, keep, path, data):
    server = start()
    http2.start_calls(keep(http2.open_connection(server.address)[0]), path, data, SILENT)
    await_calls(server)
    wait_for_metric(server, CALLS_WAITING, MAX_CALLS)
    assert_serves_everyone(server)


def test_other_calls_that_never_send_a_request(start, keep):
    server = start()
    for path in (
        f"{POOLING}/GetInfo",
        "/inference.GRPCInferenceService/ServerReady",
        "/grpc.health.v1.Health/Check",
        "/grpc.health.v1.Health/Watch",
    ):
        http2.start_calls(keep(http2.open_connection(server.address)[0]), path, b"", SILENT)
    crowd_reflection(server, keep)
    assert_serves_everyone(server)
    assert connect(server.address).GetInfo(pb.GetInfoRequest()).limits.max_calls == MAX_CALLS


def test_clients_of_shared_memory_that_send_a_length_or_a_header(start, keep):
    server = start()
    address = server.addresses[1]
    region = Region(address, ANNOUNCED)
    for _ in range(SILENT // 2):
        keep(dial(f"{address}.memory", struct.pack("<I", ANNOUNCED)))
        connection = MemoryConnection(address)
        keep(contextlib.closing(connection))
        job = pb.MemoryRequest(header=HEADER.header, outputs=region[:], input=region[:0])
        assert connection.ask(job) == MORE
    assert scrape(server)[BUDGET_USED] == 0
    assert_serves_everyone(server)


def test_too_many_waiting_calls_end_neither_the_oldest_nor_a_new_one(start, keep):
    server = start()
    oldest = OpenStream(connect(server.address), max_header((1,), 1))
    wait_for_metric(server, CALLS_WAITING, 1)
    for _ in range(4):
        connection = keep(http2.open_connection(server.address)[0])
        http2.start_calls(connection, f"{POOLING}/Pool", b"", SILENT)
    await_calls(server, 1 + 4 * SILENT)
    wait_for_metric(server, CALLS_WAITING, MAX_CALLS)
    assert_serves_everyone(server)
    assert oldest.finish(*chunks(ONE.tobytes())) == ONE.tobytes()


def test_of_too_many_reflection_calls_the_oldest_give_way(start, keep):
    server = start()
    channel = keep(open_channel(server.address))
    questions = queue.SimpleQueue()
    questions.put(LIST_SERVICES)
    oldest = channel.stream_stream(REFLECTION)(iter(questions.get, None), timeout=PATIENCE_SECONDS)
    oldest.add_done_callback(lambda _: questions.put(None))
    next(oldest)
    crowd_reflection(server, keep)
    assert oldest.code().name == "CANCELLED"
    assert_serves_everyone(server)


@pytest.mark.parametrize(
    "spec",
    [
        pb.Spec(spans=[pb.Tensor(dtype=pb.DTYPE_UINT8, shape=[9000, 2], data=b"\0\1" * 9000)]),
        pb.Spec(output_size=[1], lengths=[1] * 9000),
    ],
    ids=["spans", "lengths"],
)
def test_a_short_header_that_decodes_to_much_does_not_wait_outside_the_budget(start, spec):
    server = start()
    header = max_header((9000 if spec.lengths else 1, 2))
    header.header.specs[0].MergeFrom(spec)
    stream = OpenStream(connect(server.address), header)
    wait_until(lambda: scrape(server)[BUDGET_USED] > 9000 * 8)
    stream.replies.cancel()


def test_at_the_limit_on_connections_the_silent_ones_give_way(start, keep):
    server = start("--max-connections", 8, "--max-shared-regions", 2)
    descriptors = open_descriptors(server)
    earlier = OpenStream(connect(server.addresses[1]), max_header((1,), 1))
    wait_for_metric(server, CALLS_WAITING, 1)
    for address, data in [
        (server.address, b""),
        (server.addresses[1], b"PRI * HTTP/2.0"),
        (server.http_address, b"POST /v2/mo"),
        (server.metrics_address, b""),
        (f"{server.addresses[1]}.memory", b"\x10\0"),
    ]:
        for _ in range(100):
            with contextlib.suppress(ConnectionError):
                keep(dial(address, data))
    assert_serves_everyone(server)
    pool_tiny(connect(server.addresses[1]))
    assert earlier.finish(*chunks(ONE.tobytes())) == ONE.tobytes()
    wait_until(lambda: open_descriptors(server) <= descriptors + 8 + 8 + 8 + 64 + 10)
