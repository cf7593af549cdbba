import asyncio
import gc
import os
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

import adaptpool
from adaptpool import Spec
from tests.support.freezing import frozen
from tests.support.observe import scrape, wait_for_metric, wait_until
from tests.support.python_programs import run_python
from tests.support.server_process import ROOT
from tests.support.shared_memory import REGIONS, holdings, shared_calls


@pytest.fixture
def local(local_server):
    wait_for_metric(local_server, REGIONS, 0)
    with adaptpool.Client(local_server.address) as client:
        yield client


def filled(client, shape, dtype=np.float32):
    x = client.empty(shape, dtype)
    x[...] = np.random.default_rng(0).integers(100, size=shape)
    return x


VIEWS = {
    "whole": (lambda x: x, True),
    "a slice": (lambda x: x[1:3], True),
    "reshaped": (lambda x: x.reshape(2, 10, 6, 8)[1], True),
    "another dtype": (lambda x: x.view(np.int16), True),
    "unaligned": (lambda x: x.ravel().view("u1")[1:801].view("i4").reshape(2, 10, 10), True),
    "through DLPack": (np.from_dlpack, True),
    "channels last": (lambda x: x.transpose(0, 3, 1, 2), True),
    "pooled axes apart": (lambda x: x.transpose(0, 2, 1, 3), False),
    "strided": (lambda x: x[..., ::2], False),
    "reversed": (lambda x: x[::-1], False),
    "broadcast": (lambda x: np.broadcast_to(x[0], (9, 5, 6, 8)), False),
    "big-endian": (lambda x: x.view(">i4"), False),
}


@pytest.mark.parametrize(("view", "in_place"), VIEWS.values(), ids=VIEWS)
def test_a_view_is_read_in_place_if_it_is_dense(local, local_server, client, view, in_place):
    x, before = view(filled(local, (4, 5, 6, 8))), shared_calls(local_server)
    actual = local.adaptive_max_pool2d(x, (2, 3), return_indices=True)
    np.testing.assert_equal(actual, client.adaptive_max_pool2d(x, (2, 3), return_indices=True))
    assert shared_calls(local_server) == before + 1
    assert scrape(local_server)[REGIONS] == 1 + in_place


@pytest.mark.parametrize(
    "spec",
    [
        Spec("sum", kernel=(2, 3), stride=(1, 2)),
        Spec("min", (2, 1), lengths=[1, 2, 3, 4]),
        Spec("max", (2, 2), regions=[[3, 0, 1, 4, 4]], return_indices=True),
        Spec("sum", (2, 3), windows="overlap", mask=np.eye(5, 6, dtype=bool)),
        Spec("sum", (1, 1), mask=np.ones((6, 5), bool)),
        Spec("max", kernel=(2, 2), stride=(1, 1, 1)),
        Spec("max", kernel=(2, 7)),
        Spec("max", (1, 1), axis=3),
        Spec("sum", spans=[[[0, 2], [1, 5]], [[3, 6], [2, 2], [0, 1]]], return_counts=True),
        Spec("sum", spans=[[[0, 2]], [[0, 7]]]),
    ],
)
@pytest.mark.parametrize("order", [(0, 3, 1, 2), (3, 0, 2, 1), (1, 0, 3, 2)])
def test_a_permuted_view_has_the_results_and_errors_of_its_copy(local, client, spec, order):
    def outcome(pooler):
        try:
            return vars(pooler.pool(x, spec)[0])
        except adaptpool.InvalidArgumentError as error:
            return str(error)

    x = filled(local, np.take((4, 8, 5, 6), np.argsort(order)), np.int32).transpose(order)
    np.testing.assert_equal(outcome(local), outcome(client))


def test_a_masked_array_may_lie_in_shared_memory(local):
    x = np.ma.MaskedArray(local.empty(4), [1, 1, 0, 1])
    x.data[:] = [9, 9, 2, 9]
    assert local.adaptive_avg_pool1d(x, 2).tolist() == [None, 2]


@pytest.mark.parametrize("shape", [(3, 1_000_001), (70_001, 41)], ids=["long items", "short items"])
def test_an_ordinary_array_of_many_pieces_keeps_their_order(local, client, shape):
    x = np.random.default_rng(0).random(shape, np.float32)
    for view in (x, x[:, ::-1]):
        assert np.array_equal(
            local.adaptive_avg_pool1d(view, 7), client.adaptive_avg_pool1d(view, 7)
        )


def test_a_large_request_of_a_batch_fails_alone(local):
    requests = [adaptpool.Request(np.ones(1 << 17), Spec("max", size)) for size in ((1, 1), 1)]
    wrong, (right,) = local.pool_batch(requests)
    assert isinstance(wrong, adaptpool.InvalidArgumentError)
    assert right.output == 1


def test_a_job_that_is_refused_midway_leaves_the_connection_fit_for_the_next(local, local_server):
    x, before = np.arange(2_000_000), shared_calls(local_server)
    with pytest.raises(adaptpool.InvalidArgumentError, match="only 1 axis"):
        local.adaptive_max_pool2d(x, 1)
    assert local.adaptive_max_pool1d(x, 1) == x[-1]
    assert shared_calls(local_server) == before + 1


@pytest.mark.parametrize(
    ("shape", "dtype", "error"),
    [(-1, "f4", ValueError), (2, object, ValueError), (1 << 50, "u1", MemoryError)],
)
def test_empty_refuses_what_could_not_be_pooled(local, shape, dtype, error):
    with pytest.raises(error):
        local.empty(shape, dtype)


def test_empty_is_an_ordinary_array_where_nothing_can_be_shared(client, local):
    assert client.empty((2, 3), np.int8).flags.owndata
    assert local.adaptive_max_pool1d(local.empty((0, 3)), 2).shape == (0, 2)


def test_arrays_beyond_a_clients_descriptors_still_work(local):
    arrays = [local.empty(1, np.int64) for _ in range(600)]
    for i, x in enumerate(arrays):
        x[0] = i
    assert [local.adaptive_max_pool1d(x, 1).item() for x in arrays] == list(range(600))
    held = holdings(os.getpid())
    assert held["memfds"] + held["sockets"] < 512


def test_inputs_and_results_outlive_later_calls_the_client_and_the_server(start_local):
    server = start_local()
    with adaptpool.Client(server.address) as client:
        x = client.empty(1 << 20, np.int32)[1:]
        results = []
        for value in range(3):
            x[:] = value
            results.append(client.adaptive_max_pool1d(x, None))
    wait_for_metric(server, REGIONS, 0)
    assert client.adaptive_max_pool1d(x, 1) == 2
    assert shared_calls(server) == 4
    server.stop()
    del client
    gc.collect()
    assert [set(np.unique(y)) for y in (*results, x)] == [{0}, {1}, {2}, {2}]


def test_dropped_arrays_and_clients_leave_nothing_behind(local, local_server):
    local.adaptive_max_pool1d([1], 1)
    gc.collect()
    before = holdings(os.getpid())
    for i in range(1, 50):
        local.adaptive_max_pool1d(filled(local, i), 1)
        other = adaptpool.Client(local_server.address)
        other.adaptive_max_pool1d(filled(other, i), 1)
    del other
    gc.collect()
    wait_until(lambda: all(count <= before[kind] for kind, count in holdings(os.getpid()).items()))
    wait_for_metric(local_server, REGIONS, 1)


def make_inputs(client):
    inputs = [(client if i % 2 else np).empty(i * 5_000, np.int64) for i in range(1, 81)]
    for x in inputs:
        x[:] = len(x)
    return inputs


def test_more_threads_than_workspaces_share_a_client(local, local_server):
    inputs, before = make_inputs(local), shared_calls(local_server)
    with ThreadPoolExecutor(40) as threads:
        outputs = threads.map(lambda x: local.adaptive_max_pool1d(x, None), inputs)
        assert all(map(np.array_equal, outputs, inputs))
    assert shared_calls(local_server) == before + len(inputs)


def test_tasks_wait_their_turn_and_end_at_their_deadline_or_when_cancelled(start_local):
    server = start_local()

    async def pool_all(client, inputs, **options):
        calls = (client.adaptive_max_pool1d(x, 1, **options) for x in inputs)
        return await asyncio.gather(*calls, return_exceptions=True)

    async def main():
        async with adaptpool.AsyncClient(server.address) as client:
            inputs = make_inputs(client)
            assert await pool_all(client, inputs) == list(map(len, inputs))
            assert shared_calls(server) == len(inputs)
            with frozen(server):
                endless = asyncio.ensure_future(pool_all(client, inputs))
                await asyncio.sleep(0.01)
                errors = await pool_all(client, inputs, timeout=0.1)
                assert set(map(type, errors)) == {adaptpool.DeadlineExceededError}
                endless.cancel()
                await asyncio.wait([endless])
            assert await pool_all(client, inputs) == list(map(len, inputs))

    asyncio.run(main())
    wait_for_metric(server, REGIONS, 0)


def test_closing_cancels_a_call_and_it_is_not_retried(start_local):
    server = start_local()
    client = adaptpool.Client(server.address, timeout=30)
    client.adaptive_max_pool1d([1], 1)
    with frozen(server), ThreadPoolExecutor(1) as thread:
        call = thread.submit(client.adaptive_max_pool1d, [1], 1)
        while not wait([call], 0.1).done:
            client.close()
    assert call.exception().code.name == "CANCELLED"


FORKS = """
import os, sys, adaptpool
from tests.support.observe import wait_for_metric
from tests.support.shared_memory import REGIONS

class server:
    address, metrics_address = sys.argv[1:]

client = adaptpool.Client(server.address)
x = client.empty(1 << 20)
x[:] = 1
if os.fork() == 0:
    print(client.adaptive_max_pool1d(x, 1)[0], flush=True)
    os._exit(0)
os.wait()

y = client.adaptive_max_pool1d(x, None)
go_on, tell = os.pipe()
if os.fork() == 0:
    os.read(go_on, 1)
    print(y.max(), flush=True)
    y[:] = 9
    try:
        client.adaptive_max_pool1d(x, 1)
    except RuntimeError as error:
        print("spawn" in str(error), flush=True)
    client.close()
    os._exit(0)
x[:] = 2
print(client.adaptive_max_pool1d(x, None).max(), flush=True)
client.close()
wait_for_metric(server, REGIONS, 0)
os.write(tell, b".")
os.wait()
print(y.max())
"""


def test_a_fork_has_its_own_results_and_none_of_the_parents_connections(start_local):
    server = start_local()
    path = os.pathsep.join([str(ROOT), str(ROOT / "client/python/src")])
    printed = run_python(FORKS, server.address, server.metrics_address, PYTHONPATH=path)
    assert printed == ["1.0", "2.0", "1.0", "True", "1.0"]
    assert shared_calls(server) == 3


OWN_ARRAYS = """
import os, sys, adaptpool
from tests.support.observe import wait_for_metric
from tests.support.shared_memory import REGIONS

class server:
    address, metrics_address = sys.argv[1:]

client = adaptpool.Client(server.address)
x, orphan = client.empty((2, 3000), "u1"), adaptpool.Client(server.address).empty(5, "u1")

def show(view):
    print(*client.adaptive_max_pool1d(view, 1).ravel(), orphan[0], sep=",", flush=True)

def fork(child, parent):
    go_on, tell = os.pipe()
    if os.fork() == 0:
        os.read(go_on, 1)
        child()
        os._exit(0)
    parent()
    os.write(tell, b".")
    os.wait()

def refill(value):
    show(x)
    x[1] = orphan[0] = value
    show(x[1])
    wait_for_metric(server, REGIONS, 2)  # Its workspace, and x in place.

x[:] = orphan[:] = 1
fork(lambda: refill(9), lambda: (x[0].fill(2), orphan.fill(2)))
refill(3)
fork(lambda: (print(x.max(), flush=True), x.fill(8)), lambda: x[0].fill(4))
show(x[0])
wait_for_metric(server, REGIONS, 1)
refill(5)
"""


def test_after_a_fork_each_process_has_its_own_arrays_and_shares_them_anew(start_local):
    server = start_local()
    path = os.pathsep.join([str(ROOT), str(ROOT / "client/python/src")])
    printed = run_python(OWN_ARRAYS, server.address, server.metrics_address, PYTHONPATH=path)
    assert printed == ["1,1,1", "9,9", "2,1,2", "3,3", "3", "4,3", "4,3,3", "5,5"]
