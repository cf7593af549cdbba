"""The service on loopback TCP, each figure beside its baseline in the same run.

docs/performance-service.md has the method. Run it as `./run bench wire [--part NAME]`.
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

from tests.bench.torch_pooling import to_torch, torch_pool
from tests.bench.torch_server import TorchServer
from tests.bench.workloads import load_workloads
from tests.support.processes import run
from tests.support.server_process import ADAPTPOOL_BIN, BUILD_DIR, ServerProcess

PROGRAMS = BUILD_DIR / "bench"


class Figure(NamedTuple):
    what: str
    measured: str
    target: str = ""
    met: bool | None = None


class Bench(NamedTuple):
    """The servers under test, and the rows of the jobs timed so far."""

    server: ServerProcess
    socket_port: str
    plain_service: str
    workloads: list
    rows: list


def at_least(what, ratio, least, detail):
    return Figure(what, f"{ratio:.2f} times ({detail})", f"at least {least}", ratio >= least)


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


def time_job(bench, torch_server, job):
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
    row["torch"] = median_seconds(lambda: torch_pool(x, job.op, job.size, **options), 5)

    output_bytes = sum(y.nbytes for y in torch_pool(x, job.op, job.size, **options))
    if job.input_bytes >= 25e6 and output_bytes < 0.03 * job.input_bytes:
        row["grpcio"] = median_seconds(
            lambda: torch_server.pool(array, job.op, job.size, **options), 3
        )
    return {"name": job.name, "bytes": job.input_bytes, **row}


def tensors(bench):
    with TorchServer() as torch_server:
        bench.rows.extend(time_job(bench, torch_server, job) for job in bench.workloads)

    def mean_speedup(rows, baseline):
        return statistics.geometric_mean(row[baseline] / row["adaptpool"] for row in rows)

    if large := [row for row in bench.rows if "grpcio" in row]:
        rate = statistics.geometric_mean(row["bytes"] / row["adaptpool"] for row in large) / 1e9
        for baseline, name, least in [
            ("socket", "a bare socket", 0.7),
            ("grpcio", "Python grpcio and PyTorch", 4),
        ]:
            speedup = mean_speedup(large, baseline)
            detail = f"{rate:.2f} and {rate / speedup:.2f} GB/s"
            yield at_least(f"{len(large)} large jobs, against {name}", speedup, least, detail)
    wins = sum(row["adaptpool"] < row["torch"] for row in bench.rows)
    yield Figure("jobs faster than PyTorch in the caller's process", f"{wins} of {len(bench.rows)}")


def unary(bench):
    seconds = time_calls("unary", bench.server.address, bench.plain_service)
    ours, plain = seconds["adaptpool"], seconds["plain"]
    what = "32 MiB from a generated client, against a generated service"
    yield at_least(what, plain / ours, 1.5, f"{ours * 1e3:.1f} and {plain * 1e3:.1f} ms")


def tiny(bench):
    seconds = time_calls("tiny", bench.server.address, bench.plain_service)
    for baseline, name in [("same_server", "the same server"), ("plain", "a synchronous service")]:
        ours, empty = seconds["adaptpool"], seconds[baseline]
        measured = f"{ours / empty:.2f} times ({ours * 1e6:.0f} and {empty * 1e6:.0f} µs)"
        what = f"a tiny job's time, against an empty call to {name}"
        yield Figure(what, measured, "at most 1.3", ours / empty <= 1.3)


def batch(bench):
    seconds = time_calls("batch", bench.server.address, bench.plain_service)
    ours, calls = seconds["adaptpool"], seconds["calls"]
    what = "1,000 tiny jobs in a batch, against 1,000 calls"
    yield at_least(what, calls / ours, 10, f"{ours * 1e3:.1f} and {calls * 1e3:.0f} ms")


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
    measured = f"server {server_mib:.0f} MiB, command {command_mib:.0f} MiB ({seconds:.1f} s)"
    met = max(server_mib, command_mib) < 256
    yield Figure("resident memory for a 5 GiB file", measured, "each under 256 MiB", met)


PARTS = {part.__name__: part for part in (tensors, unary, tiny, batch, huge)}


def print_rows(rows):
    print("| job | MB | remote ms | socket ms | grpcio and PyTorch ms | PyTorch in process ms |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for row in rows:
        keys = ("adaptpool", "socket", "grpcio", "torch")
        cells = " | ".join(f"{row[key] * 1e3:.1f}" if key in row else "" for key in keys)
        print(f"| `{row['name']}` | {row['bytes'] / 1e6:.0f} | {cells} |")
    print()


def print_figures(figures):
    print("| what | measured | target |")
    print("| --- | --- | --- |")
    for what, measured, target, met in figures:
        verdict = {None: "", True: ": met", False: ": MISSED"}[met]
        print(f"| {what} | {measured} | {target}{verdict} |")


def main():
    workloads = {job.name: job for job in load_workloads()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--job", nargs="+", choices=workloads, default=list(workloads))
    options = parser.parse_args()

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ServerProcess() as server, subprocess.Popen(PROGRAMS / "wire_baselines", **pipes) as peers:
        socket_port, plain_service = peers.stdout.readline().split()
        jobs = [workloads[name] for name in options.job]
        bench = Bench(server, socket_port, plain_service, jobs, rows=[])
        figures = [figure for name in options.part for figure in PARTS[name](bench)]

    if bench.rows:
        print_rows(bench.rows)
    print_figures(figures)
    report = {"figures": [figure._asdict() for figure in figures], "jobs": bench.rows}
    (PROGRAMS / "wire.json").write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    main()
