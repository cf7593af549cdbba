"""Times each language's client on one large tensor, beside a PyTorch service."""

import argparse
import contextlib
import json
import math
import statistics
import time

import numpy as np

from tests.bench.results import Timing, report
from tests.bench.torch_server import TorchServer
from tests.client.languages.drivers import Driver
from tests.support.processes import run
from tests.support.server_process import ADAPTPOOL_BIN, ServerProcess

SHAPE, SIZE = (2, 2048, 60, 60), (6, 6)
CALLS_PER_ROUND = 5
CPP, TORCH = "C++", "grpcio and PyTorch"
DRIVERS = {"Python": "python", "Go": "go", "TypeScript": "node"}


def median_of(call, expected):
    """`call` gives its time and the sum of its output. The first call warms up."""
    seconds, totals = zip(*(call() for _ in range(CALLS_PER_ROUND + 1)), strict=True)
    np.testing.assert_allclose(totals, expected, rtol=1e-6)
    return statistics.median(seconds[1:])


def call_driver(driver):
    reply = driver.pool(SHAPE, SIZE)
    assert reply.code == "OK", reply.message
    return reply.seconds, reply.value


def call_torch(server, x):
    start = time.perf_counter()
    output, _ = server.pool(x, "avg", SIZE)
    return time.perf_counter() - start, output.sum(dtype=float)


def time_cpp(address):
    size, shape = (",".join(map(str, sizes)) for sizes in (SIZE, SHAPE))
    job = ["--op", "avg", "--size", size, "--shape", shape, "--dtype", "float32"]
    return json.loads(run(ADAPTPOOL_BIN, "bench", *job, "--server", address, "--json"))["seconds"]


def measure(x, rounds):
    """The clients take turns, so that a slow spell of the machine falls on all of them."""
    expected = x.sum(dtype=float) * math.prod(SIZE) / math.prod(SHAPE[2:])
    times = {name: [] for name in [CPP, *DRIVERS, TORCH]}
    with contextlib.ExitStack() as stack:
        address = stack.enter_context(ServerProcess()).address
        torch_server = stack.enter_context(TorchServer())
        drivers = {n: stack.enter_context(Driver(d, address)) for n, d in DRIVERS.items()}
        for _ in range(rounds):
            times[CPP].append(time_cpp(address))
            for name, driver in drivers.items():
                times[name].append(median_of(lambda d=driver: call_driver(d), expected))
            times[TORCH].append(median_of(lambda: call_torch(torch_server, x), expected))
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    x = (np.arange(math.prod(SHAPE)) % 251).astype(np.float32).reshape(SHAPE)
    seconds = measure(x, rounds)
    peer = seconds.pop(TORCH)
    report("clients", (Timing(f"from {n}", "time", own, TORCH, peer) for n, own in seconds.items()))


if __name__ == "__main__":
    main()
