import asyncio
import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait

import numpy as np
import pytest

import adaptpool
from adaptpool._remote import replicas as _replicas
from tests.support.freezing import frozen
from tests.support.server_process import ROOT

# The last two go as streams.
INPUTS = [np.full(length, length, np.int64) for length in [*range(1, 30), 600_000, 700_000]]


def test_threads_share_a_client(client):
    with ThreadPoolExecutor(8) as threads:
        outputs = list(threads.map(lambda x: client.adaptive_max_pool1d(x, 1).item(), INPUTS))
    assert outputs == list(map(len, INPUTS))


def test_an_async_client_serves_many_tasks_on_one_loop_after_another(server):
    client = adaptpool.AsyncClient(server.address)

    async def pool_all():
        return await asyncio.gather(*(client.adaptive_max_pool1d(x, 1) for x in INPUTS))

    for _ in range(2):
        assert [y.item() for y in asyncio.run(pool_all())] == list(map(len, INPUTS))


def test_a_stream_that_is_refused_midway_keeps_the_servers_error(server):
    async def pool_wrongly():
        async with adaptpool.AsyncClient(server.address) as client:
            calls = (client.adaptive_max_pool2d(INPUTS[-1], 1) for _ in range(30))
            return await asyncio.gather(*calls, return_exceptions=True)

    assert set(map(type, asyncio.run(pool_wrongly()))) == {adaptpool.InvalidArgumentError}


@pytest.mark.parametrize("x", [INPUTS[0], INPUTS[-1]], ids=["unary", "stream"])
def test_cancelling_a_task_ends_its_call(start_server, x):
    server = start_server()

    async def cancel_then_pool():
        async with adaptpool.AsyncClient(server.address) as client:
            await client.get_info()
            with frozen(server), pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(client.adaptive_max_pool1d(x, 1), 0.1)
            return await client.adaptive_max_pool1d(x, 1)

    assert asyncio.run(cancel_then_pool()).item() == len(x)


def test_closing_cancels_a_call_and_it_is_not_retried(start_server):
    server = start_server()
    client = adaptpool.Client(server.address, timeout=30)
    client.get_info()
    with frozen(server), ThreadPoolExecutor(1) as thread:
        call = thread.submit(client.get_info)
        while not wait([call], 0.1).done:
            client.close()
    assert call.exception().code.name == "CANCELLED"


def test_keepalive_gives_up_on_a_silent_server(start_server, monkeypatch):
    quick = [
        (name, value // 30 if "keepalive" in name or "ping_timeout" in name else value)
        for name, value in _replicas._CHANNEL_OPTIONS
    ]
    monkeypatch.setattr(_replicas, "_CHANNEL_OPTIONS", quick)
    server = start_server()
    # gRPC's own wait for a ping is a minute.
    with adaptpool.Client(server.address, timeout=30, retry_for=0) as client:
        client.get_info()
        with frozen(server), pytest.raises(adaptpool.UnavailableError):
            client.get_info()


def test_a_used_client_and_its_errors_cross_to_a_spawned_process(client):
    client.get_info()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        assert worker.submit(client.adaptive_max_pool1d, INPUTS[4], 1).result().item() == 5
        error = worker.submit(client.adaptive_max_pool2d, INPUTS[4], 1).exception()
    assert isinstance(error, adaptpool.InvalidArgumentError)


def test_a_pickle_keeps_the_options(server):
    client = pickle.loads(pickle.dumps(adaptpool.Client(server.address, timeout=0)))
    with pytest.raises(TimeoutError):
        client.get_info()


def test_copies_unpickled_for_each_task_take_turns_on_the_replicas(start_server):
    target = ",".join(start_server("--max-calls", calls).address for calls in (10, 11))
    pickled = pickle.dumps(adaptpool.Client(target))
    seen = [pickle.loads(pickled).get_info().limits.max_calls for _ in range(20)]
    assert seen in ([10, 11] * 10, [11, 10] * 10)


FORKS = """
import os, sys, adaptpool
client = adaptpool.Client(sys.argv[1])
for _ in range(2):
    if os.fork() == 0:
        try:
            print(client.adaptive_max_pool1d([1, 2], 1), flush=True)
        except RuntimeError as error:
            print(error, flush=True)
        os._exit(0)
    os.wait()
    client.get_info()
"""


def test_a_fork_works_before_the_first_call_and_names_spawn_after_it(server):
    env = os.environ | {"PYTHONPATH": str(ROOT / "client/python/src")}
    output = subprocess.check_output([sys.executable, "-c", FORKS, server.address], env=env)
    before, after = output.decode().splitlines()
    assert before == "[2]"
    assert "spawn" in after
