"""The command gets its result from servers that are small, unequal or busy."""

import itertools

import numpy as np

from tests.client.cli.reference import assert_same, max_pool, random
from tests.support.flaky_proxy import flaky_proxy


def test_the_least_limit_is_found_among_the_replicas_of_one_target(pool, start_server):
    servers = [start_server(), start_server("--max-message-size", "1MiB")]
    target = "ipv4:" + ",".join(server.address for server in servers)
    x = random(2, 512, 512)
    np.save("x.npy", x)
    # Which replica a run meets first is a matter of chance.
    for run in range(12):
        pool(f"--server {target} --op max2d --size 2 x.npy -o {run}.npy")
        assert_same(np.load(f"{run}.npy"), max_pool(x, 2, 2))


def test_a_job_is_split_for_its_working_memory(pool, start_server):
    x = random(1, 2, 2, 1 << 22)
    np.save("x.npy", x)
    job = "--op avg2d --channels-last --size 1 --size 1 x.npy"
    pool(f"--server {start_server('--memory-budget', '96MiB').address} {job} -o out.npy")
    for level in range(2):
        assert_same(np.load(f"out.{level}.npy"), x.mean((1, 2), keepdims=True))

    small = start_server("--memory-budget", "16MiB")
    assert "working memory" in pool.refusal(f"--server {small.address} {job} -o no.npy")


def test_long_attempts_leave_the_retry_time_but_retries_end(pool, server):
    x = random(1, 4, 4)
    np.save("x.npy", x)
    job = "--op max2d --size 2 x.npy -o out.npy"
    with flaky_proxy(server.address, itertools.repeat(0.05)) as address:
        assert "going away" in pool(f"--server {address} --retry-for 100ms {job}", status=1).stderr
    with flaky_proxy(server.address, [0, 1.2]) as address:
        pool(f"--server {address} --retry-for 1s {job}")
    assert_same(np.load("out.npy"), max_pool(x, 2, 2))
