"""A raster of four times the workers' memory, on a real cluster."""

import re
import signal
import urllib.request

import dask.array as da
import distributed
import numpy as np
import pytest

import adaptpool

WORKERS, WORKER_BYTES = 2, 256 << 20
SIDE, CHUNK, OUTPUTS = 23_200, 1500, 333
NO_DATA = np.arange(SIDE) % 97 == 0


@pytest.fixture(scope="module")
def cluster():
    """A worker that passes its limit is restarted, and so changes its address."""
    with (
        distributed.LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            memory_limit=WORKER_BYTES,
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        workers = set(client.nthreads())
        yield
        assert set(client.nthreads()) == workers
        # The interpreter and its libraries take nearly half of a worker, so some strips may spill.
        # If chunks waited for each other, most of the raster would.
        metrics = client.run(lambda dask_worker: dict(dask_worker.data.cumulative_metrics))
        spilled = sum(each.get(("disk-write", "bytes"), 0) for each in metrics.values())
        print(f"{spilled / 2**20:.0f} MiB were spilled")
        assert spilled < WORKERS * WORKER_BYTES


@pytest.fixture
def raster(cluster):
    """Each cell is its row plus its column, or NaN in some of the columns."""
    rows = np.arange(SIDE, dtype=np.float32)
    columns = np.where(NO_DATA, np.nan, rows)
    raster = da.from_array(rows, CHUNK)[:, None] + da.from_array(columns, CHUNK)
    assert raster.nbytes >= 4 * WORKERS * WORKER_BYTES
    return raster


def assert_has_the_means(pooled, outputs):
    windows = [
        np.arange(i * SIDE // outputs, -(-(i + 1) * SIDE // outputs)) for i in range(outputs)
    ]
    expected = np.add.outer([w.mean() for w in windows], [w[~NO_DATA[w]].mean() for w in windows])
    np.testing.assert_allclose(pooled.compute(), expected, rtol=32 * 2.0**-23)


def calls_served(server):
    with urllib.request.urlopen(f"http://{server.metrics_address}/metrics") as response:
        lines = response.read().decode().splitlines()
    pattern = r'adaptpool_calls_total(?=.*"Pool(Stream)?")(?=.*"OK")'
    return sum(float(line.split()[-1]) for line in lines if re.match(pattern, line))


@pytest.mark.parametrize("outputs", [OUTPUTS, 1])
def test_the_workers_pool_it_themselves(raster, outputs):
    assert_has_the_means(adaptpool.adaptive_avg_pool2d(raster, outputs, ignore=np.nan), outputs)


def test_servers_pool_it_though_one_is_killed_midway(raster, start_server):
    doomed, survivor = (start_server("--metrics-listen", "127.0.0.1:0") for _ in range(2))
    client = adaptpool.Client(f"{doomed.address},{survivor.address}")
    pooled = client.adaptive_avg_pool2d(raster, OUTPUTS, ignore=np.nan).persist()
    futures = distributed.futures_of(pooled)
    for _ in distributed.as_completed(futures, raise_errors=True):
        if min(calls_served(doomed), calls_served(survivor)) >= 20:
            break
    doomed.stop(signal.SIGKILL)
    assert not all(future.done() for future in futures)
    assert_has_the_means(pooled, OUTPUTS)
