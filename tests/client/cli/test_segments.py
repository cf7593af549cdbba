"""--offsets and --offsets-tensor."""

import itertools
import os

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.client.cli.reference import assert_mean, assert_same, random

X = np.float32([1, 5, 2, 3, 9, 4])


@pytest.mark.parametrize("dtype", [np.int64, ">u2", np.float32])
def test_offsets_bound_the_segments(pool_anywhere, dtype):
    np.save("x.npy", X)
    np.save("o.npy", np.array([0, 4, 4, 6], dtype))
    pool_anywhere("--op max --offsets o.npy --indices x.npy -o y.npy")
    assert_same(np.load("y.npy"), np.float32([5, 0, 9]))
    assert_same(np.load("y.indices.npy"), np.int64([1, -1, 4]))


@pytest.mark.parametrize(
    ("flag", "expected"),
    [("", [[[4, 6], [8, 10]]]), ("--channels-last", [[[2, 4]], [[10, 12]]])],
)
def test_offsets_count_along_axis_0_unless_a_flag_picks_another(pool, flag, expected):
    np.save("x.npy", np.arange(8).reshape(2, 2, 2))
    np.save("o.npy", [0, 2])
    pool(f"--op sum --offsets o.npy {flag} x.npy -o y.npy")
    assert np.load("y.npy").tolist() == expected


def test_each_pooled_axis_has_a_file(pool):
    np.save("x.npy", X.reshape(2, 3))
    np.save("rows.npy", [1, 2])
    np.save("columns.npy", [0, 2, 3])
    pool("--op sum --offsets rows.npy --offsets columns.npy x.npy -o y.npy")
    assert_same(np.load("y.npy"), np.float32([[12, 4]]))


def test_each_archive_has_its_own_offsets(pool_anywhere):
    os.mkdir("in")
    means = []
    # The last is large enough to be streamed.
    for i, offsets in enumerate([[0, 2, 7], [1, 4], [0, 30_000, 30_001, 90_000]]):
        hidden = random(offsets[-1], 16, seed=i)
        save_file({"hidden": hidden, "cu_seqlens": np.int32(offsets)}, f"in/{i}.safetensors")
        means += [hidden[a:b].mean(0, np.float64) for a, b in itertools.pairwise(offsets)]
    pool_anywhere("--op avg --offsets-tensor cu_seqlens --concatenate in -o all.npy")
    assert_mean(np.load("all.npy"), np.stack(means))


def test_skip_existing_knows_which_offsets_were_used(pool):
    np.savez("x.npz", x=X[None], a=[0, 2], b=[2, 4])
    for member, expected in {"a": 5, "b": 3}.items():
        pool(f"--op max --axis 1 --offsets-tensor {member} --skip-existing x.npz -o y.npz")
        assert np.load("y.npz")["x"].tolist() == [[expected]]


@pytest.mark.parametrize("flag", ["--offsets o.npy", "--offsets-tensor o"])
@pytest.mark.parametrize(
    ("offsets", "cause"),
    [
        ([0, 4, 3], "offsets[2] is 3; it must be at least 4"),
        ([-1, 3], "offsets[0] is -1"),
        ([0, 6, 7, 9], "offsets[2] is 7; it must be at most 6"),
        ([0, 1.5], "offsets[1] is 1.5"),
        ([[0, 1]], "offsets has the shape [1,2]"),
        ([], "offsets has the shape [0]"),
    ],
)
def test_a_wrong_offset_is_named_with_its_value(pool, flag, offsets, cause):
    np.save("o.npy", offsets)
    np.savez("x.npz", x=X, o=offsets)
    assert cause in pool.refusal(f"--op max {flag} --tensor x x.npz -o y.npz")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--op max --offsets o.npy --spans o.npy", "kinds of window"),
        ("--op max --offsets-tensor o --size 1", "kinds of window"),
        ("--op max --offsets-tensor o --offsets o.npy", "both set"),
        ("--op max2d --offsets o.npy", "a file for each of the 2 pooled axes"),
    ],
)
def test_wrong_usage(pool, flags, cause):
    assert cause in pool.refusal(f"{flags} x.npz -o y.npz", status=2)
