"""`import adaptpool` against its peers and the memory floor, in one process. See docs/speed.md."""

import argparse
import itertools
import json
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
from tests.bench import engine_peers, engine_report, memory_floor
from tests.bench.engine_peers import PEERS, Bind, Call, ours, random_input
from tests.bench.engine_report import Row
from tests.bench.memory_floor import BUILD, READINGS
from tests.bench.special_jobs import SPECIAL_JOBS
from tests.bench.timing import measure
from tests.bench.workloads import Workload, load_workloads

LISTS = ("workloads", "other_workloads", "special")
THREADS = (1, 2)
COLD_CACHES = 4
HEAT_ROUNDS = 2
# A contender goes on to the final if it took no more than this times the best of its kind.
FINAL_MARGIN = 1.3


def each_thread_count() -> Iterator[int]:
    for threads in THREADS:
        torch.set_num_threads(threads)
        adaptpool.set_num_threads(threads)
        yield threads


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


def run_workload(work: Workload) -> Iterator[Row]:
    x = random_input(work)
    results = engine_peers.check(work, x)
    output_bytes = sum(result.nbytes for result in results)
    scratch = scratch_bytes(ours(work, x))
    copies = COLD_CACHES * memory_floor.last_cache_bytes() // x.nbytes
    cold_inputs = [x, *(x.clone() for _ in range(copies))]
    for threads in each_thread_count():
        binds = {"adaptpool": partial(ours, work)}
        binds |= {way: partial(memory_floor.floor, way, threads, output_bytes) for way in READINGS}
        for name, peer in PEERS.items():
            if bind := peer(work, threads):
                binds[name] = bind
                # PyTorch's adaptive pool defines the windows, though it may sum in bfloat16.
                if name != "PyTorch":
                    engine_peers.check_peer(bind(x), results[0], f"{work.name} by {name}")
        for cold, inputs in ((False, [x]), (True, cold_inputs)):
            yield Row(work.name, threads, race(in_rotation(binds, inputs)), cold, scratch)


def run_special(job) -> Iterator[Row]:
    calls = dict(zip(("adaptpool", "peer"), job(), strict=True))
    for threads in each_thread_count():
        yield Row(job.__doc__, threads, measure(calls))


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
    parser.add_argument("--chart", type=Path, default=BUILD / "bench" / "engine.svg")
    arguments = parser.parse_args()

    def wanted(group: str, name: str) -> bool:
        return group in arguments.list and (not arguments.names or name in arguments.names)

    torch.manual_seed(0)
    results: dict[str, list[Row]] = {}
    with torch.inference_mode():
        for group in ("workloads", "other_workloads"):
            jobs = [work for work in load_workloads(f"{group}.tsv") if wanted(group, work.name)]
            results[group] = [row for work in jobs for row in run_workload(work)]
        specials = [job for job in SPECIAL_JOBS if wanted("special", job.__name__)]
        results["special"] = [row for job in specials for row in run_special(job)]

    machine = describe_machine()
    print(machine, engine_report.markdown(results), sep="\n\n")
    rows = {group: [vars(row) for row in group_rows] for group, group_rows in results.items()}
    (BUILD / "bench" / "engine.json").write_text(json.dumps({"machine": machine, **rows}) + "\n")
    if results["workloads"]:
        engine_report.draw_chart(results["workloads"], arguments.chart)


if __name__ == "__main__":
    main()
