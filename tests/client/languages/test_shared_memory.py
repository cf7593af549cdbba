"""What becomes of the Python and Go clients' shared memory as a server fails, fills or restarts."""

import math
import os
import signal

import numpy as np
import pytest

from tests.support.freezing import frozen
from tests.support.observe import scrape, wait_for_metric, wait_until
from tests.support.shared_memory import REGIONS, holdings, shared_calls

pytestmark = pytest.mark.parametrize("language", ["python", "go"], indirect=True)
either_input = pytest.mark.parametrize("empty", [True, False], ids=["empty", "ordinary"])

# More than all of the slots, and with larger outputs than a client first has room for.
SHAPE, SIZE = (600, 4000), (2000,)
TOTAL = (np.arange(math.prod(SHAPE)) % 251).sum() / 2


def assert_pools(client, items=0):
    reply = client.pool(SHAPE, SIZE, items)
    assert (reply.code, reply.value) == ("OK", TOTAL * max(items, 1)), reply.message


@either_input
def test_the_same_input_works_after_each_restart_and_nothing_leaks(connect, start_local, empty):
    server = start_local()
    client = connect(server.address, empty=empty)
    assert_pools(client)
    before = holdings(client.pid)
    assert before["mappings"] == 1 + empty
    for signal_number in (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL):
        server.stop(signal_number)
        server = start_local()
        for _ in range(3):
            assert_pools(client)
        assert shared_calls(server) == 3
        wait_for_metric(server, REGIONS, 1 + empty)
    wait_until(lambda: holdings(client.pid) == before)


@either_input
def test_a_job_outlives_the_server_that_it_was_sent_to(connect, start_local, empty):
    server = start_local()
    client = connect(server.address, empty=empty)
    assert_pools(client)
    with frozen(server):
        client.start_pool(SHAPE, SIZE)
        server.stop(signal.SIGKILL)
    server = start_local()
    assert client.finish().value == TOTAL
    assert shared_calls(server) == 1


def test_a_server_that_is_gone_for_good_is_unavailable(connect, start_local):
    server = start_local()
    client = connect(server.address, empty=True, retry_for=0.1)
    assert_pools(client)
    server.stop()
    assert client.pool(SHAPE, SIZE).code == "UNAVAILABLE"


@either_input
def test_the_regions_of_a_call_past_its_deadline_are_not_used_again(connect, start_local, empty):
    server = start_local()
    client = connect(server.address, empty=empty, timeout=1)
    wait_until(lambda: client.pool(SHAPE, SIZE).code == "OK")
    with frozen(server):
        assert client.pool(SHAPE, SIZE).code == "DEADLINE_EXCEEDED"
        assert holdings(client.pid)["mappings"] == empty
    wait_for_metric(server, REGIONS, empty)
    wait_until(lambda: client.pool(SHAPE, SIZE).value == TOTAL)


@either_input
@pytest.mark.parametrize(
    "flags",
    [["--no-shared-memory"], ["--max-shared-memory", "1MiB"], ["--max-shared-memory", "6MiB"]],
    ids=["none", "too_little", "too_little_for_the_outputs"],
)
def test_the_socket_serves_after_a_restart_without_the_memory(connect, start_local, empty, flags):
    server = start_local()
    client = connect(server.address, empty=empty)
    assert_pools(client)
    server.stop()
    server = start_local(*flags)
    assert_pools(client)
    assert shared_calls(server) == 0
    assert holdings(client.pid)["mappings"] == empty


def test_a_client_that_finds_the_regions_taken_uses_them_once_they_are_free(connect, start_local):
    server = start_local("--max-shared-regions", 1)
    first, second = connect(server.address), connect(server.address, empty=True)
    assert [client.pool().value for client in (first, second)] == [1.5, 1.5]
    assert shared_calls(server) == 1
    os.kill(first.pid, signal.SIGKILL)
    wait_for_metric(server, REGIONS, 0)
    # The one region goes to the workspace, which the input can be copied through.
    assert second.pool().value == 1.5
    assert shared_calls(server) == 2


def test_a_memory_socket_that_is_out_of_reach_leaves_the_other(connect, start_local):
    server = start_local()
    os.unlink(server.address.removeprefix("unix:") + ".memory")
    assert_pools(connect(server.address, empty=True))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a socket to another user")
def test_a_memory_socket_of_another_user_gets_no_tensor(connect, start_local):
    server = start_local()
    os.chown(server.address.removeprefix("unix:"), 1, -1)
    assert_pools(connect(server.address, empty=True))
    assert (shared_calls(server), scrape(server)[REGIONS]) == (0, 0)


def test_a_job_above_a_limit_gets_the_servers_error(connect, start_local):
    reply = connect(start_local("--memory-budget", "2MiB").address).pool(SHAPE, SIZE)
    assert reply.code == "RESOURCE_EXHAUSTED"
    assert "--memory-budget" in reply.message


@either_input
def test_very_large_outputs_come_over_the_socket(connect, start_local, empty):
    server = start_local()
    client = connect(server.address, empty=empty)
    assert client.pool((1, 2), (16 << 20,)).value == 8 << 20
    assert client.pool().value == 1.5
    assert shared_calls(server) == 1


def test_a_batch_shares_its_large_jobs_and_groups_its_small_ones(connect, start_local):
    server = start_local()
    client = connect(server.address)
    assert_pools(client, items=2)
    assert client.pool(items=100).value == 150
    assert shared_calls(server) == 2


def test_replicas_are_called_over_their_sockets(connect, start_local):
    server = start_local()
    assert_pools(connect(f"{server.address},{server.address}", empty=True))
    assert (shared_calls(server), scrape(server)[REGIONS]) == (0, 0)
