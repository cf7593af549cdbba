"""Everyday pools, from tiny calls to whole models, beside each field's own tool."""

import argparse
import os
import statistics

# Idle OpenMP threads would otherwise spin through the next contender's turn.
os.environ.setdefault("KMP_BLOCKTIME", "1")

import torch

import adaptpool
from tests.bench.everyday_jobs import KINDS, Job, load_jobs
from tests.bench.timing import ROUNDS, measure_in_batches

# Whole models differ by a few percent, which takes more turns to see.
MODEL_ROUNDS = 60


def run(job: Job, threads: int) -> tuple[float, str, float]:
    """Our seconds, and the fastest peer with its seconds."""
    torch.manual_seed(0)
    torch.set_num_threads(threads)
    adaptpool.set_num_threads(threads)
    contest = KINDS[job.kind](job, threads)
    contest.check(job.name)
    rounds = MODEL_ROUNDS if job.kind in ("model", "compiled") else ROUNDS
    seconds = measure_in_batches({"adaptpool": contest.ours, **contest.peers}, rounds)
    peer = min(contest.peers, key=seconds.get)
    return seconds["adaptpool"], peer, seconds[peer]


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def run_group(group: str, jobs: list[Job], thread_counts: list[int]) -> None:
    print()
    threads = " / ".join(map(str, thread_counts))
    print_row(f"{group}, on {threads} threads", "µs", "fastest peer", "its µs", "times its speed")
    print_row(*["---"] * 5)
    speeds = []
    for job in jobs:
        ours, peers, theirs = zip(*(run(job, count) for count in thread_counts), strict=True)
        speeds.append([peer / our for peer, our in zip(theirs, ours, strict=True)])
        print_row(
            job.name,
            " / ".join(f"{seconds * 1e6:.1f}" for seconds in ours),
            " / ".join(dict.fromkeys(peers)),
            " / ".join(f"{seconds * 1e6:.1f}" for seconds in theirs),
            " / ".join(f"{speed:.3g}" for speed in speeds[-1]),
        )
    for name, summary in (("geometric mean", statistics.geometric_mean), ("worst", min)):
        figures = (f"{summary(column):.3g}" for column in zip(*speeds, strict=True))
        print_row(f"**{name}**", "", "", "", " / ".join(figures))


def main() -> None:
    jobs = load_jobs()
    groups = list(dict.fromkeys(job.group for job in jobs))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--group", nargs="+", choices=groups, default=groups)
    parser.add_argument("--name", default="", help="run only jobs whose names hold this text")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    options = parser.parse_args()
    jobs = [job for job in jobs if job.group in options.group and options.name in job.name]
    if not jobs:
        parser.error(f"no job of those groups has {options.name!r} in its name")
    for group in dict.fromkeys(job.group for job in jobs):
        run_group(group, [job for job in jobs if job.group == group], options.threads)


if __name__ == "__main__":
    main()
