"""`import adaptpool` against its peers and the memory floor, in one process. See docs/speed.md."""

import argparse
import itertools
import os
import platform
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path

# Idle OpenMP threads would otherwise spin through the next contender's turn. A millisecond keeps
# them awake between PyTorch's own calls.
os.environ.setdefault("KMP_BLOCKTIME", "1")

import torch

import adaptpool
from tests.bench import engine_peers, memory_floor
from tests.bench.engine_peers import PEERS, Bind, Call, ours, random_input
from tests.bench.memory_floor import READINGS
from tests.bench.results import Timing, against_fastest, on_threads, report
from tests.bench.timing import measure
from tests.bench.workloads import Workload, load_workloads

LISTS = ("workloads", "other_workloads")
THREADS = (1, 2)
COLD_CACHES = 4
HEAT_ROUNDS = 2
# A contender goes on to the final if it took no more than this times the best of its kind.
FINAL_MARGIN = 1.3


def in_rotation(binds: dict[str, Bind], inputs: list[torch.Tensor]) -> dict[str, Call]:
    """Each call takes the input that no contender has read for the longest."""
    places = itertools.cycle(range(len(inputs)))

    def rotate(calls: list[Call]) -> Call:
        return lambda: calls[next(places)]()

    return {name: rotate(list(map(bind, inputs))) for name, bind in binds.items()}


def race(calls: dict[str, Call]) -> dict[str, float]:
    """A short heat finds the fastest peers and readings, which are then timed beside adaptpool."""
    seconds = measure(calls, HEAT_ROUNDS)
    finalists = ["adaptpool"]
    for kind in (READINGS, [name for name in PEERS if name in calls]):
        best = min(seconds[name] for name in kind)
        finalists += [name for name in kind if seconds[name] <= FINAL_MARGIN * best]
    final = measure({name: calls[name] for name in finalists})
    # The others keep the ratio to adaptpool that they had in the heat.
    scale = final["adaptpool"] / seconds["adaptpool"]
    seconds = {name: time * scale for name, time in seconds.items()} | final
    return {"floor": min(seconds.pop(reading) for reading in READINGS)} | seconds


def scratch_bytes(call: Call) -> int:
    """The heap that a new thread holds after doing the whole job by itself."""

    def grow() -> int:
        before = memory_floor.heap_bytes()
        call()
        return memory_floor.heap_bytes() - before

    adaptpool.set_num_threads(1)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(grow).result()


def run_workload(work: Workload) -> Iterator[tuple[str, dict[str, float]]]:
    """Each case, and its contenders' seconds."""
    x = random_input(work)
    results = engine_peers.check(work, x)
    output_bytes = sum(result.nbytes for result in results)
    copies = COLD_CACHES * memory_floor.last_cache_bytes() // x.nbytes
    cold_inputs = [x, *(x.clone() for _ in range(copies))]
    for threads in THREADS:
        torch.set_num_threads(threads)
        adaptpool.set_num_threads(threads)
        binds = {"adaptpool": partial(ours, work)}
        binds |= {way: partial(memory_floor.floor, way, threads, output_bytes) for way in READINGS}
        for name, peer in PEERS.items():
            if bind := peer(work, threads):
                binds[name] = bind
                # PyTorch's adaptive pool defines the windows, though it may sum in bfloat16.
                if name != "PyTorch":
                    engine_peers.check_peer(bind(x), results[0], f"{work.name} by {name}")
        for heat, inputs in (("hot", [x]), ("cold", cold_inputs)):
            yield f"{on_threads(threads)}, {heat}", race(in_rotation(binds, inputs))


def run_list(name: str, workloads: list[Workload]) -> None:
    fastest, others = [], {"PyTorch": [], "floor": []}
    for work in workloads:
        scratch = {"KiB of scratch": str(scratch_bytes(ours(work, random_input(work))) >> 10)}
        for case, seconds in run_workload(work):
            for peer, timings in others.items():
                own = seconds["adaptpool"]
                timings.append(Timing(work.name, case, own, peer, seconds[peer], scratch))
            del seconds["floor"]
            fastest.append(against_fastest(work.name, case, seconds))
    report(name, fastest)
    for peer, timings in others.items():
        report(f"{name}-{peer}", timings)


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    peers = ", ".join(f"{name} {version(name)}" for name in ("torch", "onnxruntime", "openvino"))
    return (
        f"{next(models, platform.machine())}, {os.cpu_count()} CPUs, "
        f"{memory_floor.last_cache_bytes() >> 20} MiB of cache, "
        f"{memory_floor.simd_target()} kernels; {peers}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only these jobs")
    parser.add_argument("--list", nargs="+", choices=LISTS, default=LISTS, help="run only these")
    arguments = parser.parse_args()
    print(describe_machine())
    torch.manual_seed(0)
    with torch.inference_mode():
        for name in arguments.list:
            jobs = load_workloads(f"{name}.tsv")
            run_list(name, [job for job in jobs if job.name in (arguments.names or [job.name])])


if __name__ == "__main__":
    main()
