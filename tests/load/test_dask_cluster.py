"""The Dask example on a real cluster, with two servers of which one is killed."""

import re
import runpy
import signal
import urllib.request

import dask.array as da
import distributed
import numpy as np

import adaptpool
from tests.support.server_process import ROOT

max_pool2d = runpy.run_path(ROOT / "client/python/examples/dask_pool.py")["max_pool2d"]

BLOCKS = 80


def streams_served(server):
    with urllib.request.urlopen(f"http://{server.metrics_address}/metrics") as response:
        lines = response.read().decode().splitlines()
    pattern = r'adaptpool_calls_total(?=.*"PoolStream")(?=.*"OK")'
    return sum(float(line.split()[-1]) for line in lines if re.match(pattern, line))


def test_killing_a_server_midway_loses_no_block(start_server):
    doomed, survivor = (start_server("--metrics-listen", "127.0.0.1:0") for _ in range(2))
    client = adaptpool.Client(f"{doomed.address},{survivor.address}")
    shape, chunks = (BLOCKS, 128, 96, 96), (1, 128, 50, 96)
    maps = da.random.default_rng(0).random(shape, dtype=np.float32, chunks=chunks)
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster),
    ):
        pooled = max_pool2d(client, maps, (6, 8)).persist()
        for _ in distributed.as_completed(distributed.futures_of(pooled), raise_errors=True):
            served = streams_served(doomed), streams_served(survivor)
            if min(served) >= 5:
                break
        doomed.stop(signal.SIGKILL)
        expected = da.coarsen(np.max, maps.rechunk({2: -1}), {2: 16, 3: 12})
        np.testing.assert_array_equal(pooled.compute(), expected.compute(), strict=True)
    assert sum(served) < BLOCKS
