"""The command on files, beside a Python loop of np.load, PyTorch and np.save.

docs/speed.md has the method. Run it as `./run bench files [--part NAME]`.
"""

import argparse
import json
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import adaptpool
from tests.bench import timing
from tests.support.observe import WITH_METRICS, memory_mib, scrape, wait_until_idle
from tests.support.server_process import ADAPTPOOL_BIN, BUILD_DIR, ServerProcess

FILES = 2000
AVG = ["pool", "--op", "avg2d", "--size", "7"]
STACK = ["pool", "--op", "avg2d", "--size", "1", "--stack"]

# A child's peak memory starts at its parent's, so a process without PyTorch starts the command.
LAUNCHER = """
import os, sys, time
silent = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=silent)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)
sys.exit(status != 0)
"""


def run_command(*arguments):
    """Seconds from start to exit, and the most MiB resident."""
    return measure_command(*arguments)[:2]


def measure_command(*arguments):
    """The same, and its seconds of CPU."""
    argv = [sys.executable, "-S", "-c", LAUNCHER, ADAPTPOOL_BIN, *arguments]
    done = subprocess.run(argv, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return tuple(map(float, done.stdout.split()))


def run_loop(inputs, outputs, threads, sync=False):
    torch.set_num_threads(threads)
    start = time.perf_counter()
    os.mkdir(outputs)
    with torch.inference_mode():
        for name in sorted(os.listdir(inputs)):
            x = torch.from_numpy(np.load(f"{inputs}/{name}"))
            np.save(f"{outputs}/{name}", torch.nn.functional.adaptive_avg_pool2d(x, 7).numpy())
    if sync:
        os.sync()
    return time.perf_counter() - start, None


def make_features(folder):
    """float32 [512,H,W], with H and W from 12 to 16."""
    if not folder.exists():
        folder.mkdir()
        rng = np.random.default_rng(0)
        for i in range(FILES):
            np.save(folder / f"{i:05}.npy", rng.random((512, *rng.integers(12, 17, 2)), np.float32))
        os.sync()
    return folder


def make_many_features(work):
    """Ten hard links to each of the features."""
    many = work / "many"
    if not many.exists():
        many.mkdir()
        for path in make_features(work / "features").iterdir():
            for copy in range(10):
                os.link(path, many / f"{copy}-{path.name}")
    return many


def check_outputs(inputs, outputs):
    names = sorted(os.listdir(inputs))
    assert sorted(path.name for path in outputs.glob("*.npy")) == names
    for name in names[:: len(names) // 20]:
        x = torch.from_numpy(np.load(inputs / name)).double()
        expected = torch.nn.functional.adaptive_avg_pool2d(x, 7).numpy()
        np.testing.assert_allclose(np.load(outputs / name), expected, rtol=32 * 2.0**-23)


def take_turns(contenders, outputs, rounds, check=check_outputs):
    """Each contender's median seconds and greatest MiB. A contender is (inputs, function)."""
    runs = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, (inputs, run) in contenders.items():
            os.sync()
            runs[name].append(run())
            check(inputs, outputs)
            shutil.rmtree(outputs)
    return {
        name: (statistics.median(s for s, _ in results), max(mib or 0 for _, mib in results))
        for name, results in runs.items()
    }


class Row(NamedTuple):
    what: str
    adaptpool: str
    beside: str = ""
    result: str = ""


def batch_part(work):
    inputs, out = make_features(work / "features"), work / "out"
    cores = len(os.sched_getaffinity(0))
    with ServerProcess() as server:
        places = {"in process": [], "through a loopback server": ["--server", server.address]}
        for mode, flags in {"synced": [], "`--no-sync`": ["--no-sync"]}.items():
            contenders = {
                place: partial(run_command, *AVG, *flags, *where, inputs, "-o", out)
                for place, where in places.items()
            } | {n: partial(run_loop, inputs, out, n, sync=not flags) for n in (1, cores)}
            results = take_turns({name: (inputs, run) for name, run in contenders.items()}, out, 3)
            loop = min(results[n][0] for n in (1, cores))
            for place in places:
                seconds = results[place][0]
                yield Row(
                    f"2,000 files, {place}, {mode}",
                    f"{seconds:.2f} s",
                    f"the loop{'' if flags else ' and one `sync`'}: {loop:.2f} s",
                    f"{loop / seconds:.1f} times its speed",
                )


def scale_part(work):
    few, many, out = make_features(work / "features"), make_many_features(work), work / "out"
    contenders = {
        inputs: (inputs, partial(run_command, *AVG, inputs, "-o", out)) for inputs in (few, many)
    }
    results = take_turns(contenders, out, 1)
    (base, _), (seconds, mib) = results[few], results[many]
    yield Row(
        "20,000 files, in process, synced",
        f"{seconds:.2f} s, {mib:.0f} MiB",
        f"2,000 files: {base:.2f} s",
        f"{seconds / base:.1f} times the time",
    )
    first, again = (run_command(*AVG, "--skip-existing", many, "-o", out) for _ in range(2))
    shutil.rmtree(out)
    yield Row(
        "the same, all skipped",
        f"{again[0]:.2f} s, {again[1]:.0f} MiB",
        f"pooled: {first[0]:.2f} s",
        f"{again[0] / first[0]:.2f} of the time",
    )


def global_means(paths):
    with torch.inference_mode():
        inputs = (torch.from_numpy(np.load(path)) for path in paths)
        return np.stack([torch.nn.functional.adaptive_avg_pool2d(x, 1).numpy() for x in inputs])


def run_stack_loop(processes, count, inputs, outputs):
    """Each of `count` processes, already running with PyTorch loaded, takes an equal share."""
    start = time.perf_counter()
    os.mkdir(outputs)
    paths = [f"{inputs}/{name}" for name in sorted(os.listdir(inputs))]
    shares = [paths[i * len(paths) // count : (i + 1) * len(paths) // count] for i in range(count)]
    np.save(outputs / "all.npy", np.concatenate(processes.map(global_means, shares)))
    (outputs / "all.names.txt").write_text("".join(f"{path}\n" for path in paths))
    os.sync()
    return time.perf_counter() - start, None


def check_stack(inputs, outputs):
    paths, rows = (outputs / "all.names.txt").read_text().splitlines(), np.load(outputs / "all.npy")
    assert paths == sorted(map(str, inputs.iterdir()))
    assert rows.shape == (len(paths), 512, 1, 1)
    for i in range(0, len(paths), len(paths) // 20):
        expected = np.load(paths[i]).mean((1, 2), np.float64, keepdims=True)
        np.testing.assert_allclose(rows[i], expected, rtol=32 * 2.0**-23)


def stack_part(work):
    few, many, out = make_features(work / "features"), make_many_features(work), work / "out"
    cores = len(os.sched_getaffinity(0))
    stack = partial(run_command, *STACK, "-o", out / "all.npy")
    spawn = multiprocessing.get_context("spawn")
    with ServerProcess() as server, spawn.Pool(cores, torch.set_num_threads, [1]) as processes:
        contenders = {
            "loop": (few, partial(run_stack_loop, processes, cores, few, out)),
            "in process": (few, partial(stack, few)),
            "through a loopback server": (few, partial(stack, few, "--server", server.address)),
            "many": (many, partial(stack, many)),
        }
        take_turns(contenders, out, 1, check_stack)  # The processes finish their imports.
        results = take_turns(contenders, out, 7, check_stack)
    (loop, _), (many_seconds, many_mib) = results.pop("loop"), results.pop("many")
    for place, (seconds, _) in results.items():
        yield Row(
            f"2,000 files stacked, {place}",
            f"{seconds:.3f} s",
            f"the loop in {cores} processes: {loop:.3f} s",
            f"{loop / seconds:.1f} times its speed",
        )
    seconds, mib = results["in process"]
    yield Row(
        "20,000 files stacked, in process",
        f"{many_seconds:.2f} s, {many_mib:.0f} MiB",
        f"2,000 files: {seconds:.3f} s, {mib:.0f} MiB",
        f"{many_seconds / seconds:.1f} times the time",
    )


def start_part(work):
    np.save(work / "small.npy", np.ones((512, 14, 14), np.float32))
    timer = "import time; t = time.perf_counter(); import torch; print(time.perf_counter() - t)"
    ours, imports = [], []
    for _ in range(3):
        imports.append(float(subprocess.check_output([sys.executable, "-c", timer])))
        ours += [run_command(*AVG, work / "small.npy", "-o", work / "y.npy")[0] for _ in range(3)]
    seconds, peer = statistics.median(ours), statistics.median(imports)
    yield Row(
        "start to exit, one small file",
        f"{seconds * 1e3:.0f} ms",
        f"`import torch`: {peer * 1e3:.0f} ms",
        f"{seconds / peer:.3f} of the time",
    )


def make_peaks(path, planes, fortran_order):
    """A sparse file whose only nonzero cell in plane i is i + 1, near the plane's end."""
    shape = (planes, 8192, 8192)
    x = np.lib.format.open_memmap(path, "w+", np.float32, shape, fortran_order=fortran_order)
    for i in range(planes):
        x[i, 8000 + i, 8100] = i + 1
    x.flush()
    return path


def large_part(work):
    def measure(what, path, planes):
        arguments = ["pool", "--op", "max2d", "--size", "1", "--indices"]
        _, mib = run_command(*arguments, path, "-o", work / "y.npy")
        assert np.load(work / "y.npy").ravel().tolist() == list(range(1, planes + 1))
        positions = [(8000 + i) * 8192 + 8100 for i in range(planes)]
        assert np.load(work / "y.indices.npy").ravel().tolist() == positions
        return Row(what, f"{mib:.0f} MiB")

    large = make_peaks(work / "large.npy", 20, False)
    yield measure("a 5 GiB file, in process, resident", large, 20)
    large.unlink()
    yield measure("a 1 GiB file in Fortran order, resident", make_peaks(work / "f.npy", 4, True), 4)


def message_bytes(server):
    wait_until_idle(server)
    return sum(value for series, value in scrape(server).items() if "_bytes_total" in series)


def source_part(work):
    inputs, out = make_features(work / "features"), work / "out"
    source = ("--source", f"data={work}")
    with ServerProcess(*source, *WITH_METRICS) as server:
        remote = ("--server", server.address, *source)
        places = {"local": (), "names": remote, "tensors": remote[:2]}
        runs = {place: [] for place in places}
        for _ in range(15):
            for place, flags in places.items():
                os.sync()
                before = message_bytes(server)
                seconds, _, cpu = measure_command(*STACK, inputs, "-o", out / "all.npy", *flags)
                runs[place].append((seconds, cpu, message_bytes(server) - before))
                check_stack(inputs, out)
                output_bytes = (out / "all.npy").stat().st_size
                shutil.rmtree(out)
    local_seconds, local_cpu, _ = np.median(runs.pop("local"), axis=0)
    for place, results in runs.items():
        seconds, cpu, sent = np.median(results, axis=0)
        what = f"2,000 files stacked, sending {place}"
        for label, ours, local in (("", seconds, local_seconds), (": CPU", cpu, local_cpu)):
            ratio = f"{ours / local:.2f} times as much"
            yield Row(what + label, f"{ours:.3f} s", f"in process: {local:.3f} s", ratio)
        yield Row(
            f"{what}: messages",
            f"{sent / 1e6:.1f} MB",
            f"the outputs: {output_bytes / 1e6:.1f} MB",
            f"{(sent - output_bytes) / FILES:,.0f} bytes more a file",
        )


def named_part(work):
    path = work / "one.npy"
    np.save(path, np.random.default_rng(0).random((2, 2048, 60, 60), np.float32))

    def with_torch(threads):
        torch.set_num_threads(threads)
        return torch.nn.functional.adaptive_avg_pool2d(torch.from_numpy(np.load(path)), 6)

    source = ("--source", f"data={work}")
    with ServerProcess(*source) as server, adaptpool.Client(server.address) as client:
        by_name = partial(client.adaptive_avg_pool2d, adaptpool.File("data/one.npy"), 6)
        np.testing.assert_allclose(by_name(), with_torch(1), rtol=1e-5)
        peers = {n: partial(with_torch, n) for n in (1, len(os.sched_getaffinity(0)))}
        seconds = timing.measure({"ours": by_name} | peers)
    ours, peer = seconds.pop("ours"), min(seconds.values())
    yield Row(
        "one 59 MB file from Python, by name",
        f"{ours * 1e3:.1f} ms",
        f"`np.load` and PyTorch: {peer * 1e3:.1f} ms",
        f"{peer / ours:.1f} times its speed",
    )

    large = make_peaks(work / "large.npy", 20, False)
    with ServerProcess(*source) as server, adaptpool.Client(server.address) as client:
        peaks = client.adaptive_max_pool2d(adaptpool.File("data/large.npy"), 1)
        assert peaks.ravel().tolist() == list(range(1, 21))
        mib = memory_mib(server, "VmHWM")
    large.unlink()
    yield Row("a 5 GiB file by name, resident in the server", f"{mib:.0f} MiB")


PARTS = {
    "batch": batch_part,
    "scale": scale_part,
    "stack": stack_part,
    "source": source_part,
    "named": named_part,
    "start": start_part,
    "large": large_part,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=PARTS, action="append", help="run only this part")
    parts = parser.parse_args().part or PARTS
    results = BUILD_DIR / "bench"
    results.mkdir(exist_ok=True)

    rows = []
    print("| what | adaptpool | beside | result |")
    print("| --- " * 4 + "|")
    with tempfile.TemporaryDirectory(dir=results) as work:
        for part in parts:
            for result in PARTS[part](Path(work)):
                rows.append(result._asdict())
                print("|", " | ".join(result), "|", flush=True)
    (results / "files.json").write_text(json.dumps(rows, indent=2) + "\n")


if __name__ == "__main__":
    main()
