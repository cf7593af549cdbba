"""The service on loopback TCP, each figure beside its baseline in the same run.

docs/speed.md has the method. Run it as `./run bench wire [--part NAME]`.
"""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import adaptpool
from tests.bench.results import Timing, report
from tests.bench.torch_pooling import to_torch, torch_pool
from tests.bench.torch_server import TorchServer
from tests.bench.workloads import load_workloads
from tests.support.processes import run
from tests.support.server_process import ADAPTPOOL_BIN, BUILD_DIR, ServerProcess

PROGRAMS = BUILD_DIR / "bench"


class Bench(NamedTuple):
    """The servers under test, and the jobs to send."""

    server: ServerProcess
    socket_port: str
    plain_service: str
    workloads: list


def time_calls(*arguments):
    return json.loads(run(PROGRAMS / "wire_calls", *arguments))


def median_seconds(call, runs):
    """The first call warms up."""
    seconds = []
    for _ in range(runs + 1):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])


def time_job(bench, client, torch_server, job):
    row = time_calls(
        "tensor",
        bench.server.address,
        bench.socket_port,
        job.dtype,
        ",".join(map(str, job.shape)),
        job.op,
        ",".join("-1" if length is None else str(length) for length in job.size),
        "last" if job.channels_last else "first",
        "yes" if job.indices else "no",
    )
    array = job.random_input()
    x = to_torch(array)
    options = {"indices": job.indices, "channels_last": job.channels_last}
    spec = adaptpool.Spec(job.op, job.size, axis=job.axis, return_indices=job.indices)
    expected = torch_pool(x.double(), job.op, job.size, **options)[0]
    np.testing.assert_allclose(
        client.pool(array, spec)[0].output.astype(float), expected, rtol=2**-7
    )
    row["python"] = median_seconds(lambda: client.pool(array, spec), 9)
    row["torch"] = median_seconds(lambda: torch_pool(x, job.op, job.size, **options), 9)

    output_bytes = sum(y.nbytes for y in torch_pool(x, job.op, job.size, **options))
    if job.input_bytes >= 25e6 and output_bytes < 0.03 * job.input_bytes:
        row["grpcio"] = median_seconds(
            lambda: torch_server.pool(array, job.op, job.size, **options), 3
        )
    return row


def tensors(bench):
    with TorchServer() as torch_server, adaptpool.Client(bench.server.address) as client:
        rows = {job.name: time_job(bench, client, torch_server, job) for job in bench.workloads}
    for key, peer in {"torch": "PyTorch", "socket": "a bare socket", "grpcio": "grpcio"}.items():
        timings = (
            Timing(name, language, row[ours], peer, row[key])
            for name, row in rows.items()
            for language, ours in {"C++": "adaptpool", "Python": "python"}.items()
            if key in row
        )
        report(f"tcp-{key}", timings)


def methods(bench):
    server, port = bench.server.address, bench.server.http_address.rpartition(":")[2]
    unary, tiny, batch = (
        time_calls(part, server, bench.plain_service) for part in ("unary", "tiny", "batch")
    )
    inference = time_calls("inference", server, port, bench.socket_port)
    rows = [
        ("32 MiB by Pool", unary["adaptpool"], "a plain gRPC service", unary["plain"]),
        ("32 MiB by ModelInfer", inference["infer"], "our `Pool`", inference["pool"]),
        (
            "32 MiB by HTTP's binary extension",
            inference["http"],
            "a bare socket",
            inference["socket"],
        ),
        ("a tiny job", tiny["adaptpool"], "an empty call to a plain gRPC service", tiny["plain"]),
        ("1,000 tiny jobs by PoolBatch", batch["adaptpool"], "1,000 of our calls", batch["calls"]),
    ]
    report("methods", (Timing(job, "time", *rest) for job, *rest in rows))


def peak_mib(process):
    """0 once it has ended. Its rusage would count this process's memory too, from the fork."""
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(peak[1]) / 1024 if peak else 0


def huge(_):
    """One signal, of zeros but for a peak in each window, in a sparse file."""
    length, windows = 5 * 2**30 // 4, 16
    width = length // windows
    peaks = np.arange(windows) * width + np.random.default_rng(0).integers(width, size=windows)
    heights = np.arange(1, windows + 1)
    with tempfile.TemporaryDirectory() as name, ServerProcess() as server:
        folder = Path(name)
        signal = np.lib.format.open_memmap(folder / "x.npy", "w+", np.float32, (1, length))
        signal[0, peaks] = heights
        del signal

        job = ["--op", "max1d", "--size", str(windows), "--indices", "--server", server.address]
        start, command_mib = time.perf_counter(), 0
        with subprocess.Popen(
            [ADAPTPOOL_BIN, "pool", *job, folder / "x.npy", "-o", folder / "y.npy"],
            stdout=subprocess.DEVNULL,
        ) as command:
            while command.poll() is None:
                command_mib = max(command_mib, peak_mib(command))
                time.sleep(0.01)
        seconds = time.perf_counter() - start
        server_mib = peak_mib(server.process)
        np.testing.assert_array_equal(np.load(folder / "y.npy")[0], heights)
        np.testing.assert_array_equal(np.load(folder / "y.indices.npy")[0], peaks)
    mib = f"{server_mib:.0f} MiB resident in the server, and {command_mib:.0f} in the command"
    print(f"A 5 GiB file took {seconds:.1f} s, with {mib}.")


PARTS = {part.__name__: part for part in (tensors, methods, huge)}


def main():
    workloads = {job.name: job for job in load_workloads()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--job", nargs="+", choices=workloads, default=list(workloads))
    options = parser.parse_args()

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        ServerProcess("--http-listen", "127.0.0.1:0") as server,
        subprocess.Popen(PROGRAMS / "wire_baselines", **pipes) as peers,
    ):
        socket_port, plain_service = peers.stdout.readline().split()
        jobs = [workloads[name] for name in options.job]
        for name in options.part:
            PARTS[name](Bench(server, socket_port, plain_service, jobs))


if __name__ == "__main__":
    main()
