"""What lies beside the features: an archive's own mask and lengths, and files to exclude."""

import os

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.client.cli.folders import files_in, put
from tests.client.cli.reference import assert_mean, assert_same, random

MEAN = "--op avg1d --size 1 --channels-last"


def make_shard(sentences, tokens, seed=0):
    """Hidden states with NaN in the padding, their lengths and mask, and each sentence's mean."""
    hidden = random(sentences, tokens, 16, seed=seed)
    lengths = np.random.default_rng(seed).integers(1, tokens + 1, sentences)
    mask = np.arange(tokens) < lengths[:, None]
    hidden[~mask] = np.nan
    return hidden, lengths, mask, np.nanmean(hidden, 1, np.float64, keepdims=True)


# The last is large enough to be streamed.
SHARDS = [make_shard(*size, seed=i) for i, size in enumerate([(3, 5), (3, 5), (1, 9), (70, 500)])]
MEANS = np.concatenate([means for *_, means in SHARDS])


@pytest.mark.parametrize("dtype", [bool, np.int64, ">i4"])
def test_each_archive_has_its_own_mask_which_is_copied_and_not_pooled(pool_anywhere, dtype):
    os.mkdir("in")
    for i, (hidden, _, mask, _) in enumerate(SHARDS):
        np.savez(f"in/{i}.npz", hidden=hidden, mask=np.asfortranarray(mask.astype(dtype)))
    pool_anywhere(f"{MEAN} --mask-tensor mask in -o out")
    for i, (_, _, mask, means) in enumerate(SHARDS):
        assert_mean(np.load(f"out/{i}.npz")["hidden"], means)
        assert_same(np.load(f"out/{i}.npz")["mask"], mask.astype(dtype))


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_each_archive_has_its_own_lengths(pool_anywhere, shape):
    os.mkdir("in")
    for i, (hidden, lengths, _, _) in enumerate(SHARDS):
        save_file({"hidden": hidden, "n": lengths.reshape(shape)}, f"in/{i}.safetensors")
    pool_anywhere(f"{MEAN} --lengths-tensor n --concatenate in -o all.npy")
    assert_mean(np.load("all.npy"), MEANS)


def test_skip_existing_knows_which_member_was_used(pool):
    hidden = random(2, 3, 4)
    np.savez("x.npz", hidden=hidden, a=[1, 0, 0], b=[0, 0, 1], m=[1, 1], n=[3, 3])
    for flag, expected in {
        "--mask-tensor a": hidden[:, :1],
        "--mask-tensor b": hidden[:, 2:],
        "--lengths-tensor m": hidden[:, :1],
        "--lengths-tensor n": hidden.mean(1, keepdims=True),
    }.items():
        pool(f"{MEAN} {flag} --skip-existing x.npz -o y.npz")
        assert_mean(np.load("y.npz")["hidden"], expected)


@pytest.mark.parametrize(
    ("flag", "member", "cause"),
    [
        ("--mask-tensor gone", [1], "--mask-tensor 'gone' is not in it; it has 'hidden'"),
        ("--lengths-tensor gone", [1], "--lengths-tensor 'gone' is not in it"),
        ("--mask-tensor side", np.ones((2, 4), bool), "--mask-tensor 'side' is uint8 [2,4]"),
        ("--mask-tensor side", np.ones((2, 3)), "--mask-tensor 'side' is float64"),
        ("--mask-tensor side", ["a"], "member 'side': this is an array of strings"),
        ("--lengths-tensor side", [1, 4], "--lengths-tensor 'side'[1]"),
        ("--lengths-tensor side", [1, 1.5], "member 'side'"),
    ],
)
def test_a_member_that_is_missing_or_unfit_is_named(pool, flag, member, cause):
    np.savez("x.npz", hidden=random(2, 3, 4), side=member)
    assert cause in pool.refusal(f"{MEAN} {flag} x.npz -o y.npz")


@pytest.mark.parametrize("flag", ["--mask-tensor", "--lengths-tensor"])
def test_a_npy_file_is_not_pooled_without_the_member(pool, flag):
    put("x.npy")
    assert "no member 'side'" in pool.refusal(f"{MEAN} {flag} side x.npy -o y.npy")


@pytest.mark.parametrize(
    "flags",
    [
        "--size 1 --mask-tensor m --mask x.npy",
        "--size 1 --lengths-tensor n --lengths x.npy",
        "--size 1 --lengths-tensor n --regions x.npy",
        "--kernel 2 --lengths-tensor n",
        "--size 1 --mask-tensor m --tensor m",
    ],
)
def test_flags_that_contradict_each_other_are_wrong_usage(pool, flags):
    assert "-tensor" in pool.refusal(f"--op avg1d {flags} x.npz -o y.npz", status=2)


TREE = ["a.npy", "labels.npy", "val/a.npy", "val/deep/b.npy", "val/labels.npy"]


@pytest.mark.parametrize(
    ("globs", "gone"),
    [
        (["labels.npy"], ["labels.npy", "val/labels.npy"]),
        (["l*", "[b-c].npy"], ["labels.npy", "val/deep/b.npy", "val/labels.npy"]),
        (["val/"], TREE[2:]),
        (["val/*.npy"], ["val/a.npy", "val/labels.npy"]),
        (["./in/labels.npy"], ["labels.npy"]),
        (["abels.npy", "in"], []),
    ],
)
def test_exclude_matches_the_end_of_a_path(pool, globs, gone):
    put(*(f"in/{path}" for path in TREE))
    pool("--op max2d --size 2 ./in/ -o out", *(f"--exclude={glob}" for glob in globs))
    assert files_in("out") == [path for path in TREE if path not in gone]


def test_exclude_applies_to_what_the_shell_expanded(pool):
    put(*(f"in/{path}" for path in TREE))
    line = "--op max2d --size 2 in/a.npy in/labels.npy in/val -o out --exclude"
    assert "leaves no input" in pool.refusal(line, "*")
    pool(line, "labels.npy", "--exclude", "val")
    assert files_in("out") == ["a.npy"]
