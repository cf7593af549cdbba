"""A tiny call that follows a pause of one to two seconds, against one that follows a brief pause.

Each server has a single client. A burst of calls comes before each pause, so that all of the
server's threads fall idle together. Run it as `./run bench idle`.
"""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.support.plain_client import connect, pool_tiny
from tests.support.server_process import ServerProcess

SERVERS = 24
CALLS = 10
BURST = 8
PAUSES = {"0.1 to 0.2 s": (0.1, 0.2), "1 to 2.1 s": (1, 2.1)}


def time_calls(seed):
    """The seconds of each call, for each kind of pause."""
    generator = random.Random(seed)
    seconds = np.empty((len(PAUSES), CALLS))
    with ServerProcess() as server, ThreadPoolExecutor(BURST) as burst:
        stub = connect(server.address)
        time.sleep(2)  # For the other servers to start.
        for call in range(CALLS):
            for kind, pause in enumerate(PAUSES.values()):
                list(burst.map(pool_tiny, [stub] * BURST))
                time.sleep(generator.uniform(*pause))
                start = time.perf_counter()
                pool_tiny(stub)
                seconds[kind, call] = time.perf_counter() - start
    return seconds


def main():
    with ThreadPoolExecutor(SERVERS) as pool:
        seconds = np.hstack(list(pool.map(time_calls, range(SERVERS))))
    print("| after a pause of | median ms | p99 ms |")
    print("| --- | ---: | ---: |")
    for pause, row in zip(PAUSES, seconds * 1e3, strict=True):
        print(f"| {pause} | {np.median(row):.2f} | {np.percentile(row, 99):.2f} |")


if __name__ == "__main__":
    main()
