"""Retries, deadlines, replicas and message limits, for each client."""

import itertools
import signal
import socket
import time

import numpy as np
import pytest

from tests.client.languages.name_server import name_server
from tests.support.flaky_proxy import flaky_proxy
from tests.support.freezing import frozen
from tests.support.observe import wait_until
from tests.support.processes import free_port

UNARY, STREAM = (1, 4), (2000, 1000)


def assert_pooled(reply, shape=UNARY, items=1):
    """The reply is that of `items` global averages over the last axis."""
    assert reply.code == "OK", reply.message
    expected = (np.arange(np.prod(shape)) % 251).sum() / shape[-1] * items
    assert reply.value == pytest.approx(expected, rel=1e-5)


def start_replicas(start_server, addresses):
    """Each has a different --max-calls, by which GetInfo tells them apart."""
    return [
        start_server("--listen", address, "--max-calls", 10 + i)
        for i, address in enumerate(addresses)
    ]


def test_first_contact_is_brief_and_needs_one_live_replica(connect, server):
    with socket.socket() as refusing, socket.create_server(("127.0.0.1", 0)) as silent:
        refusing.bind(("127.0.0.1", 0))
        dead = ["{}:{}".format(*s.getsockname()) for s in (refusing, silent)]
        # A client that retried for its full time would meet this timeout first.
        lost = [connect(address, timeout=30) for address in dead]
        found = connect(",".join([*dead, server.address]))
        for client in [*lost, found]:
            client.start_pool()
        for client, address in zip(lost, dead, strict=True):
            reply = client.finish()
            assert reply.code == "UNAVAILABLE"
            assert reply.message.startswith(f"cannot connect to {address}: ")
        assert_pooled(found.finish())
        # Each replica gets its turn, and the call has no deadline.
        for _ in range(2):
            assert_pooled(found.pool())


def test_a_silent_replica_is_passed_over_though_no_call_waits_it_out(connect, server):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = connect("{}:{},{}".format(*silent.getsockname(), server.address), timeout=1.5)
        codes = []
        while codes[-4:] != ["OK"] * 4:
            codes.append(client.pool().code)
            assert codes.count("DEADLINE_EXCEEDED") < 20


@pytest.mark.parametrize(("shape", "items"), [(UNARY, 0), (STREAM, 0), (UNARY, 3)])
def test_a_call_rides_out_a_restart(connect, start_server, tmp_path, shape, items):
    address = f"unix:{tmp_path}/s"
    server = start_server("--listen", address)
    client = connect(address)
    assert_pooled(client.pool())
    with frozen(server):
        client.start_pool(shape, items=items)
        time.sleep(0.1)
        server.stop(signal.SIGKILL)
    start_server("--listen", address)
    assert_pooled(client.finish(), shape, max(items, 1))


@pytest.mark.parametrize(
    ("option", "code"), [("retry_for", "UNAVAILABLE"), ("timeout", "DEADLINE_EXCEEDED")]
)
def test_retries_end_with_their_time(connect, start_server, option, code):
    server = start_server()
    client = connect(server.address, **{option: 0.3})
    wait_until(lambda: client.pool().code == "OK")
    server.stop(signal.SIGKILL)
    reply = client.pool()
    assert reply.code == code
    # A deadline may also pass during an attempt, which gRPC then reports.
    if code == "UNAVAILABLE":
        assert reply.message.startswith(f"the server at {server.address} is unavailable: ")


def test_long_attempts_leave_the_retry_time_but_retries_end(connect, server):
    with flaky_proxy(server.address, itertools.repeat(0.05)) as address:
        assert connect(address, retry_for=0.1).pool().code == "UNAVAILABLE"
    with flaky_proxy(server.address, [0, 1.2]) as address:
        assert_pooled(connect(address, retry_for=1).pool())


@pytest.mark.parametrize(
    ("code", "message", "outcome"),
    [
        ("CANCELLED", "", "OK"),
        ("UNKNOWN", "Stream removed", "OK"),
        ("RESOURCE_EXHAUSTED", "Received RST_STREAM with error code 11", "OK"),
        ("UNKNOWN", "another reason", "UNKNOWN"),
        ("INTERNAL", "a fault", "INTERNAL"),
    ],
)
def test_only_a_call_that_a_server_dropped_is_retried(connect, server, code, message, outcome):
    with flaky_proxy(server.address, [0], code, message) as address:
        assert connect(address).pool().code == outcome
    # What is retried ends as UNAVAILABLE.
    with flaky_proxy(server.address, itertools.repeat(0), code, message) as address:
        last = connect(address, retry_for=0.05).pool().code
    assert last == ("UNAVAILABLE" if outcome == "OK" else outcome)


def test_a_timeout_ends_calls_to_a_server_that_hangs(connect, start_server):
    server = start_server()
    client = connect(server.address, timeout=0.2)
    while client.pool().code == "DEADLINE_EXCEEDED":
        pass
    with frozen(server):
        assert [client.pool(shape).code for shape in (UNARY, STREAM)] == ["DEADLINE_EXCEEDED"] * 2


def test_calls_spread_over_listed_replicas_and_outlive_one(connect, start_server):
    servers = start_replicas(start_server, ["127.0.0.1:0"] * 3)
    client = connect(", ".join(server.address for server in servers))
    assert sorted(client.get_info().value for _ in range(6)) == [10, 10, 11, 11, 12, 12]
    servers[0].stop(signal.SIGKILL)
    for _ in range(3):
        assert_pooled(client.pool(STREAM), STREAM)


def test_calls_spread_over_all_addresses_of_a_name(connect, start_server):
    hosts, port = ["127.0.0.1", "127.0.0.2"], free_port()
    start_replicas(start_server, [f"{host}:{port}" for host in hosts])
    with name_server(hosts) as dns:
        # Without the variable, Node passes over a target's own DNS server.
        env = {"GRPC_NODE_USE_ALTERNATIVE_RESOLVER": "true"}
        client = connect(f"dns://{dns}/pool.test.:{port}", env=env)
        seen = set()
        for _ in range(2000):
            seen.add(client.get_info().value)
            if len(seen) > 1:
                break
    assert seen == {10, 11}


def test_requests_shrink_to_the_servers_limits_also_after_a_restart(connect, start_server):
    server = start_server()
    clients = [connect(server.address) for _ in range(2)]
    for client in clients:
        assert_pooled(client.pool())
    server.stop(signal.SIGKILL)
    start_server("--listen", server.address, "--max-message-size", "64KiB", "--max-work", 3_000_000)
    assert_pooled(clients[0].pool((100, 1000)), (100, 1000))
    assert_pooled(clients[1].pool((3, 1000), items=40), (3, 1000), 40)
    for shape in [STREAM, (1, 16384), (1, 16370)]:
        assert_pooled(clients[0].pool(shape), shape)
    # These fit one message together, but not --max-work.
    reply = clients[0].pool((1, 2), (1_000_000,), items=4)
    assert (reply.code, reply.value) == ("OK", 4 * 500_000), reply.message


@pytest.mark.parametrize("items", [0, 3])
def test_a_job_that_one_reply_cannot_hold_is_streamed(connect, server, items):
    with flaky_proxy(server.address, itertools.repeat(0), "RESOURCE_EXHAUSTED") as address:
        assert_pooled(connect(address).pool(items=items), items=max(items, 1))


def test_a_long_batch_is_split(connect, server):
    assert_pooled(connect(server.address).pool((2, 500), items=2500), (2, 500), 2500)


def test_a_target_with_an_empty_part_is_refused(connect, server):
    with pytest.raises(RuntimeError, match="a list such as A,B"):
        connect(f"{server.address},")
