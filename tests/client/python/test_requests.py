"""What a caller may hand to a call: generators, odd names, bad items and long timeouts."""

import math
import os
from pathlib import Path

import numpy as np
import pytest

import adaptpool
from adaptpool import Request, Spec

MAX = Spec("max", (1, 1))
X = np.arange(4, dtype=np.float32).reshape(1, 2, 2)


@pytest.mark.parametrize("side", [2, 1100], ids=["batch", "stream"])
def test_a_generator_may_refill_one_buffer(client, side):
    def requests():
        buffer = np.empty((1, side, side), np.float32)
        for i in range(3):
            buffer[:] = i
            yield Request(buffer, MAX)

    assert [result.output.item() for (result,) in client.pool_batch(requests())] == [0, 1, 2]


def test_a_generators_own_error_is_raised(client):
    def requests():
        yield Request(X, MAX)
        raise TypeError("from the generator")

    with pytest.raises(TypeError, match="from the generator"):
        client.pool_batch(requests())


@pytest.mark.parametrize("name", [Path("a/b.npy"), os.fsdecode(b"caf\xe9"), "\ud800"], ids=ascii)
def test_any_path_serves_as_a_name(client, name):
    outcomes = client.pool_batch([Request(X, MAX), Request(X, MAX, name)])
    assert [result.output.item() for (result,) in outcomes] == [3, 3]


@pytest.mark.parametrize(
    "bad",
    [
        Request([[1], [1, 2]], MAX),
        Request(X, None),
        Request(X, Spec("max", (1, 1), axis="last")),
        Request(X, MAX, 7),
    ],
    ids=["ragged", "specs", "axis", "name"],
)
def test_a_malformed_request_fails_alone(client, bad):
    before, error, after = client.pool_batch([Request(X, MAX), bad, Request(X + 1, MAX)])
    assert isinstance(error, adaptpool.InvalidArgumentError)
    assert (before[0].output.item(), after[0].output.item()) == (3, 4)


@pytest.mark.parametrize("timeout", [math.inf, 1e10, 365 * 24 * 3600])
def test_a_very_long_timeout_does_not_pass(server, timeout):
    with adaptpool.Client(server.address, timeout=timeout) as client:
        assert client.adaptive_max_pool2d(X, 1).item() == 3
    with adaptpool.Client(server.address, timeout=0) as client:
        assert client.adaptive_max_pool2d(X, 1, timeout=timeout).item() == 3
