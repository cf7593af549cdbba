"""How calls are timed against each other."""

import multiprocessing
import random
import re
import statistics
import time
import timeit
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

ROUNDS = 15
WARM_UP_SECONDS = 0.01
ROUND_SECONDS = 0.008
BATCH_SECONDS = 2e-4


def measure(
    calls: Mapping[str, Callable[[], object] | None], rounds: int = ROUNDS
) -> dict[str, float]:
    """Median seconds of each call. They take turns, and each turn starts with a warm-up.

    The turns are short and shuffled, so that a shared machine's slow spells fall on all alike.
    """
    contenders = [(name, call) for name, call in calls.items() if call is not None]
    times: dict[str, list[float]] = {name: [] for name, _ in contenders}
    order = random.Random(0)
    for _ in range(rounds):
        order.shuffle(contenders)
        for name, call in contenders:
            end = time.perf_counter() + WARM_UP_SECONDS
            call()
            while time.perf_counter() < end:
                call()
            turn: list[float] = []
            end = time.perf_counter() + ROUND_SECONDS
            while not turn or time.perf_counter() < end:
                start = time.perf_counter()
                call()
                turn.append(time.perf_counter() - start)
            times[name].extend(turn)
    return {name: statistics.median(runs) for name, runs in times.items()}


def measure_in_batches(
    calls: Mapping[str, Callable[[], object]], rounds: int = ROUNDS
) -> dict[str, float]:
    """As `measure`, but a short call is timed many at once, so the clock's own cost vanishes."""
    timers = {name: timeit.Timer(call) for name, call in calls.items()}
    counts = {
        name: int(BATCH_SECONDS / min(each.repeat(3, 1))) + 1 for name, each in timers.items()
    }
    seconds = measure({name: partial(timers[name].timeit, counts[name]) for name in calls}, rounds)
    return {name: seconds[name] / counts[name] for name in calls}


def in_a_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def peak_mib() -> float:
    """The most memory that this process has held."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
