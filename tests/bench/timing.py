"""How calls in one process are timed against each other."""

import random
import statistics
import time
from collections.abc import Callable, Mapping

ROUNDS = 15
WARM_UP_SECONDS = 0.01
ROUND_SECONDS = 0.008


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
