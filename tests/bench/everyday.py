"""Everyday pools, from tiny calls to whole models, beside each field's own tool."""

import argparse
import os

# Idle OpenMP threads would otherwise spin through the next contender's turn.
os.environ.setdefault("KMP_BLOCKTIME", "1")

import torch

import adaptpool
from tests.bench.everyday_jobs import KINDS, Job, load_jobs
from tests.bench.results import Timing, against_fastest, on_threads, report
from tests.bench.timing import ROUNDS, measure_in_batches

# Whole models differ by a few percent, which takes more turns to see.
MODEL_ROUNDS = 60


def run(job: Job, threads: int) -> Timing:
    torch.manual_seed(0)
    torch.set_num_threads(threads)
    adaptpool.set_num_threads(threads)
    contest = KINDS[job.kind](job, threads)
    contest.check(job.name)
    rounds = MODEL_ROUNDS if job.kind in ("model", "compiled") else ROUNDS
    seconds = measure_in_batches({"adaptpool": contest.ours, **contest.peers}, rounds)
    return against_fastest(job.name, on_threads(threads), seconds)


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
        report(group, (run(job, n) for job in jobs if job.group == group for n in options.threads))


if __name__ == "__main__":
    main()
