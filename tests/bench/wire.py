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
from tests.bench.torch_pooling import to_torch, torch_pool
from tests.bench.torch_server import TorchServer
from tests.bench.workloads import load_workloads
from tests.support.processes import run
from tests.support.server_process import ADAPTPOOL_BIN, BUILD_DIR, ServerProcess

PROGRAMS = BUILD_DIR / "bench"
CONTENDERS = {
    "adaptpool": "from C++",
    "python": "from Python",
    "socket": "a bare socket",
    "grpcio": "grpcio and PyTorch",
    "torch": "PyTorch in process",
}


class Figure(NamedTuple):
    what: str
    measured: str


class Bench(NamedTuple):
    """The servers under test, and the rows of the jobs timed so far."""

    server: ServerProcess
    socket_port: str
    plain_service: str
    workloads: list
    rows: list


def speedup(what, ours, baseline):
    return Figure(
        what, f"{baseline / ours:.2f} times ({ours * 1e3:.3g} and {baseline * 1e3:.3g} ms)"
    )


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
    return {"name": job.name, "bytes": job.input_bytes, **row}


def tensors(bench):
    with TorchServer() as torch_server, adaptpool.Client(bench.server.address) as client:
        bench.rows.extend(time_job(bench, client, torch_server, job) for job in bench.workloads)
    for ours, baseline in [
        ("adaptpool", "torch"),
        ("python", "torch"),
        ("adaptpool", "socket"),
        ("python", "grpcio"),
    ]:
        if ratios := [row[baseline] / row[ours] for row in bench.rows if baseline in row]:
            yield Figure(
                f"{len(ratios)} jobs {CONTENDERS[ours]}, against {CONTENDERS[baseline]}",
                f"{statistics.geometric_mean(ratios):.2f} times ({min(ratios):.2f} to "
                f"{max(ratios):.2f}; ahead on {sum(ratio > 1 for ratio in ratios)})",
            )


def unary(bench):
    seconds = time_calls("unary", bench.server.address, bench.plain_service)
    ours, plain = seconds["adaptpool"], seconds["plain"]
    what = "32 MiB from a generated client, against a generated service"
    yield speedup(what, ours, plain)


def inference(bench):
    http_port = bench.server.http_address.rpartition(":")[2]
    seconds = time_calls("inference", bench.server.address, http_port, bench.socket_port)
    yield speedup("32 MiB by ModelInfer, against Pool", seconds["infer"], seconds["pool"])
    what = "32 MiB by HTTP's binary extension, against a bare socket"
    yield speedup(what, seconds["http"], seconds["socket"])


def tiny(bench):
    seconds = time_calls("tiny", bench.server.address, bench.plain_service)
    for baseline, name in [("same_server", "the same server"), ("plain", "a synchronous service")]:
        what = f"a tiny job, against an empty call to {name}"
        yield speedup(what, seconds["adaptpool"], seconds[baseline])


def batch(bench):
    seconds = time_calls("batch", bench.server.address, bench.plain_service)
    ours, calls = seconds["adaptpool"], seconds["calls"]
    what = "1,000 tiny jobs in a batch, against 1,000 calls"
    yield speedup(what, ours, calls)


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
    yield Figure("resident memory for a 5 GiB file", measured)


PARTS = {part.__name__: part for part in (tensors, unary, inference, tiny, batch, huge)}


def print_rows(rows):
    print("| job | MB |", " | ".join(f"ms {name}" for name in CONTENDERS.values()), "|")
    print("| --- |" + " ---: |" * (1 + len(CONTENDERS)))
    for row in rows:
        cells = " | ".join(f"{row[key] * 1e3:.1f}" if key in row else "" for key in CONTENDERS)
        print(f"| `{row['name']}` | {row['bytes'] / 1e6:.0f} | {cells} |")
    print()


def print_figures(figures):
    print("| what | measured |")
    print("| --- | --- |")
    for what, measured in figures:
        print(f"| {what} | {measured} |")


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
        bench = Bench(server, socket_port, plain_service, jobs, rows=[])
        figures = [figure for name in options.part for figure in PARTS[name](bench)]

    if bench.rows:
        print_rows(bench.rows)
    print_figures(figures)
    report = {"figures": [figure._asdict() for figure in figures], "jobs": bench.rows}
    (PROGRAMS / "wire.json").write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    main()
