"""No client can keep the server's memory, threads or descriptors from the others."""

import contextlib
import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from adaptpool.v1 import pooling_pb2 as pb
from tests.server.refusals import fails_with
from tests.server.sample_requests import (
    MIB_OF_FLOATS,
    ONE,
    OPENING,
    ROOM_FOR_ENDLESS,
    endless_request,
    holding_stream,
    rereading_request,
)
from tests.support.freezing import frozen
from tests.support.observe import (
    BUDGET_USED,
    CALLS_IN_PROGRESS,
    WITH_METRICS,
    memory_mib,
    open_descriptors,
    scrape,
    wait_for_metric,
    wait_until,
    wait_until_idle,
    wait_until_reserved,
)
from tests.support.plain_client import (
    OpenStream,
    chunks,
    connect,
    max_header,
    max_request,
    open_channel,
)
from tests.support.server_process import PATIENCE_SECONDS


@pytest.mark.parametrize("method", ["Pool", "Explain"])
def test_an_oversized_message_is_not_received_and_harms_no_other_call(start_server, method):
    server = start_server()
    x = np.arange(7 * MIB_OF_FLOATS // 2, dtype=np.float32)
    request = max_request(x, 1)

    def send_oversized():
        call = open_channel(server.address).unary_unary(f"/adaptpool.v1.PoolingService/{method}")
        for _ in range(2):
            with fails_with("RESOURCE_EXHAUSTED", "max"):
                call(bytes(200 << 20))

    def pool_meanwhile():
        stub = connect(server.address)
        while not sender.done():
            assert stub.Pool(request).results[0].output.data == x[-1].tobytes()

    with ThreadPoolExecutor(7) as pool:
        sender = pool.submit(send_oversized)
        for client in [sender, *(pool.submit(pool_meanwhile) for _ in range(6))]:
            client.result()
    assert memory_mib(server, "VmHWM") < 200
    assert server.stop() == 0


def test_many_large_messages_may_arrive_at_once(start_server):
    server = start_server("--memory-budget", "2GiB", "--message-memory", "1GiB")
    request = max_request(np.ones(40 * MIB_OF_FLOATS, np.float32), 1)
    stubs = [connect(server.address) for _ in range(6)]
    for call in [stub.Pool.future(request) for stub in stubs]:
        assert call.result().results[0].output.data == ONE.tobytes()


def test_a_crowd_of_uploads_is_served_or_told_to_retry_and_never_reset(start_server):
    server = start_server("--message-memory", "256MiB")
    request = max_request(np.ones(7 * MIB_OF_FLOATS // 2, np.float32), 1).SerializeToString()
    pool = open_channel(server.address).unary_unary("/adaptpool.v1.PoolingService/Pool")
    pool(request)
    with frozen(server):
        calls = [pool.future(request) for _ in range(150)]
    assert {"OK"} <= {call.code().name for call in calls} <= {"OK", "UNAVAILABLE"}


def test_the_server_accepts_again_after_running_out_of_descriptors(start_server):
    server = start_server()
    limit = open_descriptors(server) + 8
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (limit, limit))
    with contextlib.ExitStack() as connections:
        for _ in range(20):
            connections.enter_context(socket.create_connection(server.address.split(":")))
        wait_until(lambda: "Too many open files" in server.log())
    stub = connect(server.address)
    stub.GetInfo(pb.GetInfoRequest(), timeout=PATIENCE_SECONDS, wait_for_ready=True)


def test_a_stream_that_sends_a_byte_now_and_then_loses_the_budget(start_server):
    server = start_server("--memory-budget", "4MiB", "--stall-timeout", "1s", *WITH_METRICS)
    stream = OpenStream(connect(server.address), max_header((1 << 20,), 4 * MIB_OF_FLOATS))
    stream.send(*chunks(OPENING.tobytes()))

    def drip():
        stream.send(*chunks(b"\0"))
        return stream.replies.done()

    wait_until(drip)
    with fails_with("DEADLINE_EXCEEDED", "stalled", "256KiB"):
        next(stream.replies)
    wait_until_idle(server)


def test_a_stream_that_asks_for_a_gibibyte_of_filling_can_be_cancelled(start_server):
    server = start_server("--memory-budget", "2GiB", *WITH_METRICS)
    header = max_header((1, 256, 8, 8), 1024, 1024)
    header.header.specs[0].regions.shape[:] = [1, 5]
    header.header.specs[0].regions.values[:] = [0, 100, 100, 110, 110]
    stream = OpenStream(connect(server.address), header, *chunks(OPENING.tobytes()))
    wait_until_reserved(server)
    stream.replies.cancel()
    wait_until_idle(server)
    assert memory_mib(server, "VmHWM") < 256


def test_a_large_job_gets_its_turn_among_small_ones(start_server):
    server = start_server("--memory-budget", "32MiB", *WITH_METRICS)
    stub = connect(server.address)

    def start_small_job():
        used = scrape(server)[BUDGET_USED]
        stream = holding_stream(stub, 8 * MIB_OF_FLOATS)
        wait_until(lambda: stream.replies.done() or scrape(server)[BUDGET_USED] > used)
        return stream

    small_jobs = [start_small_job()]

    def large_job_ran():
        # Each small job ends only once the next has been admitted or refused.
        small_jobs.append(start_small_job())
        small_jobs.pop(0).replies.cancel()
        wait_until(lambda: scrape(server)[BUDGET_USED] < 12 << 20)
        failure = stub.Pool.future(max_request(ONE, 28 * MIB_OF_FLOATS)).exception()
        assert failure is None or failure.code().name == "UNAVAILABLE"
        return failure is None

    wait_until(large_job_ran)


@pytest.mark.parametrize("threads", [1, 2])
def test_long_jobs_yield_to_a_shorter_one_of_their_class(start_server, threads):
    server = start_server("--threads", threads, *ROOM_FOR_ENDLESS, *WITH_METRICS)
    stub = connect(server.address)
    endless = [stub.Pool.future(endless_request()) for _ in range(2)]
    wait_for_metric(server, CALLS_IN_PROGRESS, 2)
    wait_until_reserved(server)
    time.sleep(0.2)

    # Its windows add up to 2 * 10**8 elements, which puts it among the longest jobs.
    request = rereading_request(np.arange(20_000, dtype=np.float32), 10_000)
    output = stub.Pool(request, timeout=PATIENCE_SECONDS).results[0].output.data
    assert output == np.full(10_000, 19_999, np.float32).tobytes()
    assert all(call.cancel() for call in endless)
    wait_until_idle(server)
