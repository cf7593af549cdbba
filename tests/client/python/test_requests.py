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
        (X, MAX),
    ],
    ids=["ragged", "specs", "axis", "name", "tuple"],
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


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"reduction": "mean"}, r"specs\[0\].reduction is 'mean'.* write .avg"),
        ({"windows": "exact"}, "windows is 'exact', but must be one of overlap, area"),
        ({"output_dtype": complex}, "output_dtype is <class 'complex'>"),
        ({"weights": ["a"]}, "weights has dtype"),
        ({"channels_last": "NCHW"}, "channels_last is 'NCHW'"),
        ({"ignore": 2**64 + 1}, "no dtype can hold exactly"),
        ({"ignore": 10**400}, "no dtype can hold exactly"),
        ({"ignore": "nan"}, "must be a number"),
        ({"mask": np.ma.ones(4, bool)}, "mask is a masked array"),
        ({"output_size": -1}, "output_size is -1"),
        ({"output_size": 1.5}, "output_size is 1.5"),
        ({"output_size": 2**63}, "output_size"),
        ({"axis": 2**31}, "axis"),
        ({"index_dtype": "int8"}, "index_dtype"),
        ({"index_dtype": np.int32}, "must be one of int64, int32, as a string"),
        ({"output_size": (), "kernel": 2, "stride": None}, "stride is None"),
        ({"axis": 1, "channels_last": True}, "both axis and channels_last"),
        ({"lengths": [1, 1.5]}, r"lengths\[1\] is 1.5"),
        ({"lengths": [1, np.nan]}, r"lengths\[1\] is nan"),
        ({"lengths": [1, 1e30]}, r"lengths\[1\]"),
        ({"lengths": np.ones((2, 1))}, r"lengths has shape \(2, 1\)"),
    ],
)
def test_a_spec_that_the_wire_cannot_carry_fails_alone(client, fields, cause):
    x = np.ones((2, 3, 4))
    bad = adaptpool.Spec(**{"reduction": "max", "output_size": 1} | fields)
    error, (result,) = client.pool_batch(
        [adaptpool.Request(x, bad), adaptpool.Request(x, adaptpool.Spec("max", 1))]
    )
    with pytest.raises(ValueError, match=cause):
        raise error
    assert result.output.shape == (2, 3, 1)


def test_a_spec_is_not_taken_for_a_like_one_that_came_before(client):
    x, sizes = np.array([1.0, 2.0, 3.0]), [1]
    # The last two have the same bytes.
    for ignore, least in [(1, 2), (np.float64(1), 2), (np.float64(1).view(np.int64), 1)]:
        assert client.pool(x, Spec("min", sizes, ignore=ignore))[0].output == least
    spec = Spec("max", sizes)
    assert client.pool(x, spec)[0].output.shape == (1,)
    sizes[0] = 3
    assert client.pool(x, spec)[0].output.shape == (3,)
    sizes[0] = 3.0
    with pytest.raises(ValueError, match="must hold integers"):
        client.pool(x, spec)


def test_a_stream_gives_the_counts_of_spans(client):
    x = np.zeros((5 << 20, 1), np.uint8)
    x[[3, 9], 0] = 7, 8
    asked = {"return_indices": True, "return_counts": True, "min_count": 2}
    spec = Spec("max", spans=[[[2, len(x)], [0, 4]]], channels_last=True, ignore=0, **asked)
    (result,) = client.pool(x, spec)
    assert np.hstack(list(vars(result).values())).tolist() == [[8, 9, 2], [0, -1, 1]]
