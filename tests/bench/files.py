"""The command on files, beside a Python loop of np.load, PyTorch and np.save.

docs/speed.md has the method. Run it as `./run bench files [--part NAME]`.
"""

import argparse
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

import numpy as np
import torch

import adaptpool
from tests.bench import timing
from tests.bench.results import Timing, on_cpus, report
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


def batch_part(work):
    inputs, out = make_features(work / "features"), work / "out"
    cores = len(os.sched_getaffinity(0))
    with ServerProcess() as server:
        places = {"in process": [], "through a server": ["--server", server.address]}
        for mode, flags in {"synced": [], "--no-sync": ["--no-sync"]}.items():
            contenders = {
                place: partial(run_command, *AVG, *flags, *where, inputs, "-o", out)
                for place, where in places.items()
            } | {n: partial(run_loop, inputs, out, n, sync=not flags) for n in (1, cores)}
            results = take_turns({name: (inputs, run) for name, run in contenders.items()}, out, 3)
            loop = min(results[n][0] for n in (1, cores))
            for place in places:
                job = f"2,000 files to 7x7, {place}, {mode}"
                yield Timing(job, on_cpus(), results[place][0], "a Python loop", loop)


def scale_part(work):
    few, many, out = make_features(work / "features"), make_many_features(work), work / "out"
    contenders = {
        inputs: (inputs, partial(run_command, *AVG, inputs, "-o", out)) for inputs in (few, many)
    }
    results = take_turns(contenders, out, 1)
    (base, _), (seconds, mib) = results[few], results[many]
    print(f"20,000 files took {seconds:.2f} s in {mib:.0f} MiB, and 2,000 took {base:.2f} s.")
    first, again = (run_command(*AVG, "--skip-existing", many, "-o", out) for _ in range(2))
    shutil.rmtree(out)
    print(
        f"Skipping them took {again[0]:.2f} s in {again[1]:.0f} MiB, and pooling {first[0]:.2f} s."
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
            "through a server": (few, partial(stack, few, "--server", server.address)),
            "many": (many, partial(stack, many)),
        }
        take_turns(contenders, out, 1, check_stack)  # The processes finish their imports.
        results = take_turns(contenders, out, 7, check_stack)
    (loop, _), (many_seconds, many_mib) = results.pop("loop"), results.pop("many")
    for place, (seconds, _) in results.items():
        yield Timing(f"2,000 files stacked, {place}", on_cpus(), seconds, "a Python loop", loop)
    print(f"Stacking 20,000 files took {many_seconds:.2f} s in {many_mib:.0f} MiB.")


def start_part(work):
    np.save(work / "small.npy", np.ones((512, 14, 14), np.float32))
    runs = [run_command(*AVG, work / "small.npy", "-o", work / "y.npy")[0] for _ in range(9)]
    print(f"One small file took {statistics.median(runs) * 1e3:.0f} ms from start to exit.")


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
        print(f"{what} took {mib:.0f} MiB.")

    large = make_peaks(work / "large.npy", 20, False)
    measure("A 5 GiB file", large, 20)
    large.unlink()
    measure("A 1 GiB file in Fortran order", make_peaks(work / "f.npy", 4, True), 4)


def message_bytes(server):
    wait_until_idle(server)
    return sum(value for series, value in scrape(server).items() if "_bytes_total" in series)


def source_part(work):
    inputs, out = make_features(work / "features"), work / "out"
    source = ("--source", f"data={work}")
    with ServerProcess(*source, *WITH_METRICS) as server:
        places = {"local": (), "names": ("--server", server.address, *source)}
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
    (local, local_cpu, _), (seconds, cpu, sent) = (np.median(own, axis=0) for own in runs.values())
    yield Timing(
        "2,000 files stacked, by name", on_cpus(), seconds, "our command in process", local
    )
    print(f"By name, the command took {cpu / local_cpu:.2f} of its CPU time in process.")
    print(f"Messages held the outputs, and {(sent - output_bytes) / FILES:.0f} bytes a file.")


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
    yield Timing("one 59 MB file by name, from Python", on_cpus(), ours, "PyTorch", peer)

    large = make_peaks(work / "large.npy", 20, False)
    with ServerProcess(*source) as server, adaptpool.Client(server.address) as client:
        peaks = client.adaptive_max_pool2d(adaptpool.File("data/large.npy"), 1)
        assert peaks.ravel().tolist() == list(range(1, 21))
        mib = memory_mib(server, "VmHWM")
    large.unlink()
    print(f"A 5 GiB file by name took {mib:.0f} MiB in the server.")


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

    with tempfile.TemporaryDirectory(dir=results) as work:
        # A part that has no peer only prints.
        report("files", (timing for part in parts for timing in PARTS[part](Path(work)) or ()))


if __name__ == "__main__":
    main()
