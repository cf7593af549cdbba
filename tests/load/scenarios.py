"""Overload and faults, each against a server that it starts on loopback, for `seconds` or so."""

import contextlib
import json
import random
import statistics
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np

from adaptpool.v1 import pooling_pb2 as pb
from tests.support import observe
from tests.support.observe import WITH_METRICS, scrape, wait_until, wait_until_idle
from tests.support.plain_client import (
    OpenStream,
    chunks,
    connect,
    max_header,
    max_request,
    open_channel,
    pool_tiny,
    reply_bytes,
)
from tests.support.plain_memory_client import REGIONS, mapped_memfds
from tests.support.server_process import BUILD_DIR, PATIENCE_SECONDS

BUDGET_MIB = 128
SERVER_FLAGS = ("--memory-budget", f"{BUDGET_MIB}MiB", "--log-level", "error", *WITH_METRICS)

SIGNAL = np.random.default_rng(0).standard_normal(2_000_000, np.float32)
POOLED = SIGNAL.reshape(-1, 2).max(axis=1).tobytes()
REQUEST = max_request(SIGNAL, SIGNAL.size // 2)
STREAM = [max_header(SIGNAL.shape, SIGNAL.size // 2), *chunks(SIGNAL.tobytes())]


@contextlib.contextmanager
def load(server, mix, clients, seconds, retry_seconds=0):
    """Runs load_client, and kills it if it outlasts the block."""
    arguments = map(str, (server.address, mix, clients, seconds, retry_seconds))
    command = [BUILD_DIR / "tests/bin/load_client", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def outcomes_of(process):
    output, _ = process.communicate()
    assert process.returncode == 0
    return json.loads(output)


def repeat_on_threads(threads, seconds, attempt):
    """Counts what `attempt(random)` returns, or the names of its status codes."""
    end = time.monotonic() + seconds

    def repeat(seed):
        generator, outcomes = random.Random(seed), Counter()
        while not outcomes or time.monotonic() < end:
            try:
                outcomes[attempt(generator)] += 1
            except grpc.RpcError as error:
                outcomes[error.code().name] += 1
        return outcomes

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(repeat, range(threads)), Counter())


def pool_signal(stub, as_stream, timeout=None):
    if as_stream:
        output = reply_bytes(stub.PoolStream(iter(STREAM), timeout=timeout))
    else:
        output = stub.Pool(REQUEST, timeout=timeout).results[0].output.data
    return "right" if output == POOLED else "wrong"


def assert_recovered(server):
    wait_until_idle(server)
    stub = connect(server.address)
    pool_tiny(stub)
    assert pool_signal(stub, as_stream=True) == "right"


def assert_peak_within(server, mib):
    peak = observe.memory_mib(server, "VmHWM")
    print(f"peak resident size: {peak:.0f} MiB, of {mib} allowed")
    assert peak <= mib


def overload(server, mix, seconds, retry_seconds=0):
    with load(server, mix, 64, seconds, retry_seconds) as clients:
        outcomes = outcomes_of(clients)
    print(outcomes)
    assert "right" in outcomes
    assert outcomes.keys() <= {"right", "UNAVAILABLE"}, outcomes
    assert scrape(server)['adaptpool_refusals_total{reason="busy_memory"}'] > 0
    assert_peak_within(server, BUDGET_MIB + 256)
    assert_recovered(server)
    return outcomes


def plain_overload(start_server, seconds):
    server = start_server(*SERVER_FLAGS, "--max-calls", 16, "--max-message-size", "8MiB")
    # Serialized once, or Python would be too slow to overload anything.
    request = REQUEST.SerializeToString()
    channels = [open_channel(server.address) for _ in range(64)]

    def attempt(generator):
        call = generator.choice(channels).unary_unary("/adaptpool.v1.PoolingService/Pool")
        reply = pb.PoolResponse.FromString(call(request))
        return "right" if reply.results[0].output.data == POOLED else "wrong"

    outcomes = repeat_on_threads(64, seconds, attempt)
    print(outcomes)
    assert outcomes.keys() - {"UNAVAILABLE"} == {"right"}, outcomes
    assert_peak_within(server, BUDGET_MIB + 256 + 16 * 8)
    assert_recovered(server)


def deadline_storm(start_server, seconds):
    server = start_server(*SERVER_FLAGS)
    stub = connect(server.address)

    def attempt(generator):
        # Half at 1 ms, and the rest spread so that they strike every stage of a call.
        timeout = generator.choice([0.001, generator.uniform(0.001, 0.15)])
        return pool_signal(stub, generator.random() < 0.5, timeout)

    outcomes = repeat_on_threads(8, seconds, attempt)
    assert "DEADLINE_EXCEEDED" in outcomes
    # A reset from the server's own timer reaches the client as CANCELLED.
    assert outcomes.keys() <= {"right", "DEADLINE_EXCEEDED", "CANCELLED", "UNAVAILABLE"}, outcomes
    assert_recovered(server)


def cancellation_storm(start_server, seconds):
    server = start_server(*SERVER_FLAGS)
    stub = connect(server.address)

    def attempt(generator):
        if generator.random() < 0.3:
            call = stub.Pool.future(REQUEST)
        else:
            stream = OpenStream(stub, *STREAM[: generator.randint(0, 2 * len(STREAM))])
            if generator.random() < 0.5:
                stream.close()
            call = stream.replies
        time.sleep(generator.uniform(0, 0.05))
        return call.cancel()

    assert repeat_on_threads(8, seconds, attempt)[True] > 0
    assert_recovered(server)


def kill_storm(start_server, seconds):
    server = start_server(*SERVER_FLAGS)

    def attempt(generator):
        with load(server, generator.choice(["heavy", "mixed"]), 8, PATIENCE_SECONDS):
            observe.wait_until_reserved(server)
            time.sleep(generator.uniform(0, 0.1))
        wait_until_idle(server)

    repeat_on_threads(1, seconds, attempt)
    assert_recovered(server)


def sigterm_under_load(start_server, seconds):
    server = start_server(*WITH_METRICS, "--log-format", "json", "--log-level", "debug")
    with load(server, "mixed", 16, seconds + PATIENCE_SECONDS) as clients:
        wait_until(lambda: "call done" in server.log())
        time.sleep(seconds)
        observe.wait_until_reserved(server)
        assert server.stop() == 0
        clients.terminate()
        outcomes = outcomes_of(clients)

    calls = [json.loads(line) for line in server.log().splitlines() if '"method":"Pool' in line]
    accepted = [call for call in calls if "is stopping" not in call.get("error", "")]
    assert {call["code"] for call in accepted} == {"OK"}
    assert outcomes.keys() <= {"right", "UNAVAILABLE"}, outcomes
    # Each of load_client's jobs is one call, so every accepted call's reply has arrived.
    assert outcomes["right"] == len(accepted), outcomes


def soak(start_server, seconds, rounds):
    """Mixed load in rounds, each with new connections, and one client killed in each."""
    server = start_server(*SERVER_FLAGS, "--max-connection-age", f"{seconds / rounds / 3:.3f}s")
    descriptors_at_rest = observe.open_descriptors(server)
    resident = []
    for _ in range(rounds):
        samples = []
        with load(server, "mixed", 16, seconds / rounds, PATIENCE_SECONDS) as clients:
            with load(server, "heavy", 2, seconds):
                time.sleep(seconds / rounds / 2)
            while not samples or clients.poll() is None:
                samples.append(observe.memory_mib(server, "VmRSS"))
                time.sleep(0.05)
            assert outcomes_of(clients).keys() == {"right"}
        wait_until_idle(server)
        wait_until(lambda: observe.open_descriptors(server) <= descriptors_at_rest + 4)
        resident.append(max(samples))
    print("resident MiB in each round:", [round(size) for size in resident])
    assert_peak_within(server, BUDGET_MIB + 256)
    return resident


def shared_memory_soak(start_server, folder, seconds, rounds):
    """The same on a Unix socket, where half of the jobs bring a region of their own."""
    server = start_server(*SERVER_FLAGS, "--listen", f"unix:{folder}/s")
    descriptors_at_rest = observe.open_descriptors(server)
    for _ in range(rounds):
        with load(server, "mixed", 8, seconds / rounds, PATIENCE_SECONDS) as clients:
            with load(server, "heavy", 2, seconds):
                time.sleep(seconds / rounds / 2)
            assert outcomes_of(clients).keys() == {"right"}
        wait_until_idle(server)
        observe.wait_for_metric(server, REGIONS, 0)
        assert mapped_memfds(server) == 0
        wait_until(lambda: observe.open_descriptors(server) <= descriptors_at_rest)
    assert scrape(server)['adaptpool_calls_total{code="OK",method="SharedMemory"}'] >= rounds


def seconds_per_call(server):
    stub = connect(server.address)
    times = []
    for _ in range(100):
        start = time.perf_counter()
        assert pool_signal(stub, as_stream=True) == "right"
        times.append(time.perf_counter() - start)
    return times


def slowdown(used, fresh):
    """How much slower one server is than another, measured in turns."""
    rounds = [(seconds_per_call(used), seconds_per_call(fresh)) for _ in range(5)]
    return statistics.median(statistics.median(a) / statistics.median(b) for a, b in rounds)


FAULTS = [plain_overload, deadline_storm, cancellation_storm, kill_storm, sigterm_under_load]
