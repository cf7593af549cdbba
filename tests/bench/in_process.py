"""`import adaptpool` against PyTorch, from Python and in one process."""

import argparse
import functools
import statistics
import subprocess
import sys

# First, since it sets how PyTorch's idle threads behave before PyTorch is loaded.
from tests.bench.engine import THREADS, measure

# isort: split
import torch

import adaptpool
from tests.bench.engine_peers import check_equal, check_mean, pytorch, random_input
from tests.bench.workloads import Workload, load_workloads

SMALL = [
    Workload("[1,3,32] to 16", "max", "float32", False, (1, 3, 32), (16,), False),
    Workload("[1,2048,7,7] to 1", "avg", "float32", False, (1, 2048, 7, 7), (1, 1), False),
]
IMPORTS = 15


def adaptpool_call(work: Workload, x: torch.Tensor) -> functools.partial:
    """The call that a user of PyTorch would make: channels come first, whatever the strides."""
    function = getattr(adaptpool, f"adaptive_{work.op}_pool{len(work.size)}d")
    view = x.movedim(-1, 1) if work.channels_last else x
    return functools.partial(function, view, work.output_size, work.indices)


def check(work: Workload, x: torch.Tensor) -> None:
    """Compares the result with PyTorch's in float64."""
    wide = x.double()
    actual, exact = adaptpool_call(work, x)(), pytorch(work, wide)()
    if work.op == "avg":
        magnitude = pytorch(work, wide.abs_())()
        check_mean(actual, exact.view_as(actual), magnitude.view_as(actual), work.name)
        return
    for ours, theirs in zip(actual, exact, strict=True) if work.indices else [(actual, exact)]:
        check_equal(ours, theirs.view_as(ours), work.name)


def compare(work: Workload) -> list[float]:
    """Prints a row, and returns PyTorch's time over ours at each thread count."""
    x = random_input(work)
    check(work, x)
    cells, ratios = [work.name], []
    for threads in THREADS:
        torch.set_num_threads(threads)
        adaptpool.set_num_threads(threads)
        seconds = measure({"ours": adaptpool_call(work, x), "theirs": pytorch(work, x)})
        ratios.append(seconds["theirs"] / seconds["ours"])
        cells += [f"{seconds[who] * 1e6:,.1f}" for who in ("ours", "theirs")]
        cells.append(f"{ratios[-1]:.2f}")
    print("|", " | ".join(cells), "|", flush=True)
    return ratios


def import_seconds() -> float:
    """In a new process that has imported NumPy."""
    program = "import numpy, time; t = time.time(); import adaptpool; print(time.time() - t)"
    runs = [float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(IMPORTS)]
    return statistics.median(runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of the real models' jobs, run only these")
    names = parser.parse_args().names

    print(f"`import adaptpool` after NumPy: {import_seconds() * 1e3:.0f} ms\n")
    columns = [f"{what}, {n}" for n in THREADS for what in ("adaptpool µs", "PyTorch µs", "speed")]
    print("| job, threads |", " | ".join(columns), "|\n|", "--- |" * (1 + len(columns)))
    for work in SMALL:
        compare(work)
    rows = [compare(work) for work in load_workloads() if not names or work.name in names]
    print()
    for threads, ratios in zip(THREADS, zip(*rows, strict=True), strict=False):
        mean = statistics.geometric_mean(ratios)
        print(f"Geometric mean of {len(rows)} jobs, {threads} thread(s): {mean:.2f} times PyTorch")


if __name__ == "__main__":
    main()
