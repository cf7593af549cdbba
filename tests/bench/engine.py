"""The engine against PyTorch, ONNX Runtime and the memory floor. See docs/speed.md."""

import argparse
import json
import os
import platform
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

# Idle OpenMP threads would otherwise spin through the next contender's turn. A millisecond keeps
# them awake between PyTorch's own calls.
os.environ.setdefault("KMP_BLOCKTIME", "1")

import torch

from tests.bench import engine_peers, engine_report
from tests.bench.engine_calls import BUILD, READINGS, Engine, Spec, simd_target
from tests.bench.engine_peers import Call, check_equal, check_mean, engine_for, random_input
from tests.bench.engine_report import Row
from tests.bench.timing import measure
from tests.bench.workloads import Workload, load_workloads

LISTS = ("workloads", "other_workloads", "special")
THREADS = (1, 2)


def each_thread_count() -> Iterator[int]:
    for threads in THREADS:
        torch.set_num_threads(threads)
        yield threads


def run_workload(work: Workload) -> Iterator[Row]:
    x = random_input(work)
    for threads in each_thread_count():
        engine = engine_for(work, x, threads)
        engine_peers.check(work, x, engine)
        calls = {
            "adaptpool": engine.pool,
            **{reading: partial(engine.floor, i) for i, reading in enumerate(READINGS)},
            "PyTorch": engine_peers.pytorch(work, x),
            "PyTorch reduction": engine_peers.pytorch_reduction(work, x),
            "ONNX Runtime": engine_peers.onnx_runtime(work, x, threads),
        }
        seconds = measure(calls)
        seconds["floor"] = min(seconds.pop(reading) for reading in READINGS)
        yield Row(work.name, threads, seconds, engine.scratch_bytes())


def stem_pool(threads: int) -> dict[str, Call]:
    x = torch.randn(32, 64, 112, 112)
    engine = Engine(x, [Spec("max", (3, 3), 2, stride=(2, 2), padding=(1, 1))], threads)
    exact = torch.max_pool2d(x, 3, 2, 1)
    check_equal(engine.result(exact.shape, x.dtype), exact, "stem")
    return {"adaptpool": lambda: engine.pool(), "peer": lambda: torch.max_pool2d(x, 3, 2, 1)}


def regions(threads: int) -> dict[str, Call]:
    import torchvision  # noqa: F401 - registers the operator

    x = torch.randn(1, 256, 50, 76)
    corners = (torch.rand(1000, 2, 2) * torch.tensor([75, 49])).sort(dim=1).values
    boxes = torch.cat([torch.zeros(1000, 1), corners.flatten(1)], dim=1)
    engine = Engine(x, [Spec("max", (7, 7), 2, indices=True, regions=boxes)], threads)

    def peer() -> tuple[torch.Tensor, torch.Tensor]:
        return torch.ops.torchvision.roi_pool(x, boxes, 1.0, 7, 7)

    values, indices = peer()
    check_equal(engine.result(values.shape, x.dtype), values, "regions")
    check_equal(engine.result(values.shape, torch.int64, indices=True), indices, "regions")
    return {"adaptpool": lambda: engine.pool(), "peer": peer}


def masked_mean(threads: int) -> dict[str, Call]:
    x = torch.randn(64, 256, 384)
    lengths = torch.randint(1, 257, (64,))
    mask = (torch.arange(256) < lengths[:, None]).unsqueeze(-1).float()
    engine = Engine(x, [Spec("avg", (1,), 1, lengths=lengths)], threads)

    def peer(values: torch.Tensor = x) -> torch.Tensor:
        return (values * mask).sum(1) / mask.sum(1)

    check_mean(engine.result((64, 384), x.dtype), peer(x.double()), peer(x.abs().double()), "mask")
    return {"adaptpool": lambda: engine.pool(), "peer": peer}


def pyramid(threads: int) -> dict[str, Call]:
    x = torch.rand(2, 2048, 60, 60)
    levels = (1, 2, 3, 6)
    engine = Engine(x, [Spec("avg", (size, size), 2) for size in levels], threads)
    for i, size in enumerate(levels):
        exact = torch.nn.functional.adaptive_avg_pool2d(x.double(), size)
        check_mean(engine.result(exact.shape, x.dtype, spec=i), exact, exact, "pyramid")
    level = Engine(x, [Spec("avg", (6, 6), 2)], threads)
    return {"adaptpool": lambda: engine.pool(), "peer": lambda: level.pool()}


def tiny(threads: int) -> dict[str, Call]:
    work = Workload("tiny", "max", "float32", False, (1, 3, 32), (16,), indices=True)
    x = random_input(work)
    engine = engine_for(work, x, threads)
    engine_peers.check(work, x, engine)
    return {"adaptpool": lambda: engine.pool(), "peer": engine_peers.pytorch(work, x)}


def tenfold(threads: int) -> dict[str, Call]:
    small = Workload("tenfold", "max", "float32", False, (1, 1, 32_000_000), (2000,), True)
    x = random_input(small)
    engines = [engine_for(small, signal, threads) for signal in (x, x.repeat(1, 1, 10))]
    engine_peers.check(small, x, engines[0])
    # Each tenth of the large signal is the small one, in windows ten times as wide.
    exact = engine_peers.pytorch(replace(small, size=(200,), indices=False), x)().repeat(1, 1, 10)
    check_equal(engines[1].result(exact.shape, x.dtype), exact, "tenfold")
    return {"adaptpool": lambda: engines[1].pool(), "peer": lambda: engines[0].pool()}


SPECIAL_JOBS = (stem_pool, regions, masked_mean, pyramid, tiny, tenfold)


def describe_machine() -> str:
    import onnxruntime

    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    return (
        f"{next(models, platform.machine())}, {os.cpu_count()} CPUs, {simd_target()} kernels; "
        f"PyTorch {torch.__version__}, ONNX Runtime {onnxruntime.__version__}"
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
        results["special"] = [
            Row(job.__name__, threads, measure(job(threads)))
            for job in SPECIAL_JOBS
            if wanted("special", job.__name__)
            for threads in each_thread_count()
        ]

    machine = describe_machine()
    print(machine, engine_report.markdown(results), sep="\n\n")
    rows = {group: [vars(row) for row in group_rows] for group, group_rows in results.items()}
    (BUILD / "bench" / "engine.json").write_text(json.dumps({"machine": machine, **rows}) + "\n")
    if results["workloads"]:
        engine_report.draw_chart(results["workloads"], arguments.chart)


if __name__ == "__main__":
    main()
