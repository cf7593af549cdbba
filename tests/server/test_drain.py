import signal
import socket

import numpy as np
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from tests.server.frozen_reader import frozen_reader
from tests.server.refusals import fails_with
from tests.support.observe import CALLS_WAITING, WITH_METRICS, wait_for_metric, wait_until
from tests.support.plain_client import (
    OpenStream,
    chunks,
    connect,
    max_header,
    open_channel,
    pool_tiny,
)
from tests.support.server_process import PATIENCE_SECONDS

# Longer than a test waits: a server that sits it out fails the test.
LONG_DRAIN = ("--drain-timeout", "1h")


def health_at(address):
    return HealthStub(open_channel(address))


def test_health_knows_the_server_and_its_service(server):
    health = health_at(server.address)
    for service in ("", "adaptpool.v1.PoolingService"):
        reply = health.Check(HealthCheckRequest(service=service))
        assert reply.status == HealthCheckResponse.SERVING
    with fails_with("NOT_FOUND"):
        health.Check(HealthCheckRequest(service="other"))
    watch = health.Watch(HealthCheckRequest(service="other"))
    assert next(watch).status == HealthCheckResponse.SERVICE_UNKNOWN
    watch.cancel()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_call_in_flight_finishes_while_new_ones_are_refused(start_server, stop):
    server = start_server(*LONG_DRAIN, *WITH_METRICS, "--health-listen", "127.0.0.1:0")
    stub = connect(server.address)
    stream = OpenStream(stub, max_header((2,), 4_000_000))
    wait_for_metric(server, CALLS_WAITING, 1)

    server.process.send_signal(stop)
    wait_until(lambda: "draining" in server.log())
    server.process.terminate()  # Supervisors repeat it, and that must not cut the call.
    for address in (server.address, server.health_address):
        reply = health_at(address).Check(HealthCheckRequest())
        assert reply.status == HealthCheckResponse.NOT_SERVING
    with fails_with("UNAVAILABLE", "stopping"):
        pool_tiny(stub)

    x = np.float32([1, 2])
    assert stream.finish(*chunks(x.tobytes())) == x.repeat(2_000_000).tobytes()
    assert server.process.wait(PATIENCE_SECONDS) == 0


def test_idle_connections_and_watchers_do_not_hold_the_server(start_server):
    server = start_server(*LONG_DRAIN, "--health-listen", "127.0.0.1:0")
    idle = connect(server.address)
    pool_tiny(idle)
    addresses = (server.address, server.health_address)
    watches = [health_at(address).Watch(HealthCheckRequest()) for address in addresses]
    for watch in watches:
        assert next(watch).status == HealthCheckResponse.SERVING

    with socket.create_connection(server.address.split(":")):
        assert server.stop() == 0
    for watch in watches:
        assert next(watch).status == HealthCheckResponse.NOT_SERVING
        with fails_with("UNAVAILABLE"):
            next(watch)


@pytest.mark.parametrize("ctrl_c", [False, True])
def test_the_timeout_or_a_further_ctrl_c_cuts_the_drain_short(start_server, ctrl_c):
    server = start_server("--drain-timeout", "1h" if ctrl_c else "100ms", *WITH_METRICS)
    stream = OpenStream(connect(server.address), max_header((2,), 1))
    wait_for_metric(server, CALLS_WAITING, 1)
    server.process.terminate()

    def has_exited():
        if ctrl_c:
            server.process.send_signal(signal.SIGINT)
        return server.process.poll() is not None

    wait_until(has_exited)
    assert server.process.returncode == 0
    assert "cancelling the calls that have not finished calls_in_progress=1" in server.log()
    with fails_with("UNAVAILABLE"):
        next(stream.replies)


def test_a_frozen_client_does_not_hold_the_server(start_server, tmp_path):
    timeouts = ("--drain-timeout", "100ms", "--stall-timeout", "1h")
    server = start_server("--listen", f"unix:{tmp_path}/s", *timeouts)
    with frozen_reader(server):
        assert server.stop() == 0
