"""Pyramids, and the flags of means and sums."""

import numpy as np
import pytest

from tests.client.cli.reference import assert_same, random


def in_blocks(x, reduce, *kernel):
    """Each block of the last two axes, reduced alone. Those at the edges may be short."""
    rows, columns = (range(0, n, k) for n, k in zip(x.shape[-2:], kernel, strict=True))
    blocks = [[x[..., i : i + kernel[0], j : j + kernel[1]] for j in columns] for i in rows]
    reduced = [[reduce(block.reshape(*x.shape[:-2], -1)) for block in row] for row in blocks]
    return np.moveaxis(reduced, (0, 1), (-2, -1))


def lower_median(cells):
    return np.sort(cells)[..., (cells.shape[-1] - 1) // 2]


@pytest.mark.parametrize("planes", [2, 9000], ids=["in a batch", "streamed"])
@pytest.mark.parametrize(
    ("op", "reduce"),
    [
        ("max", lambda cells: cells.max(-1)),
        ("sum", lambda cells: cells.sum(-1, np.uint64)),
        ("avg", lambda cells: np.rint(cells.mean(-1)).astype(np.uint16)),
    ],
)
def test_each_level_is_one_pool_of_the_input(pool_anywhere, op, reduce, planes):
    np.save("x.npy", x := random(planes, 11, 13, dtype=np.uint16))
    pool_anywhere(f"--op {op} --factors 2,3 --levels 4 x.npy -o y.npy")
    for n in range(1, 5):
        assert_same(np.load(f"y.{n - 1}.npy"), in_blocks(x, reduce, 2**n, 3**n))


@pytest.mark.parametrize("planes", [2, 9000], ids=["in a batch", "streamed"])
def test_a_level_of_medians_is_made_from_the_one_before(pool_anywhere, planes):
    np.save("x.npy", level := random(planes, 11, 13, dtype=np.uint16))
    pool_anywhere("--op median2d --factors 2 --levels 3 x.npy -o y.npy")
    for i in range(3):
        assert_same(np.load(f"y.{i}.npy"), level := in_blocks(level, lower_median, 2, 2))


def test_levels_may_go_on_past_the_last_cell(pool):
    np.savez("x.npz", x=np.uint8([[[[1, 2, 6]]]]))
    pool("--op avg3d --factors 3 --levels 64 x.npz -o y.npz")
    assert_same(np.load("y.npz")["x.63"], np.uint8([[[[3]]]]))


def test_each_member_keeps_its_own_dtype(pool):
    np.savez("x.npz", a=np.uint8([1, 2, 2, 2]), b=np.float64([1, 2, 2, 2]))
    pool("--op avg --factors 2 --levels 2 --tensor a --tensor b x.npz -o y.npz")
    levels = np.load("y.npz")
    assert_same(levels["a.1"], np.uint8([2]))
    assert_same(levels["b.1"], np.float64([1.75]))


def test_skip_existing_tells_a_level_from_a_fixed_pool(pool):
    np.save("x.npy", np.uint8([1, 2]))
    for flags, mean in {
        "--factors 2": np.uint8(2),
        "--kernel 2 --ceil-mode": np.float32(1.5),
    }.items():
        pool(f"--op avg {flags} --skip-existing x.npy -o y.npy")
        assert_same(np.load("y.npy"), mean[None])


@pytest.mark.parametrize(
    ("flags", "x", "expected"),
    [
        ("--op mode --size 1", np.int8([7, 7, 2, 40]), np.int8([7])),
        ("--op avg --size 1 --output-dtype uint8", np.uint8([255, 254]), np.uint8([254])),
        ("--op sum --size 2 --windows area", np.float32([0, 0, 10, 0, 0]), np.float32([5, 5])),
        ("--op sum --size 2", np.float32([1, 2, 3, 4]), np.float32([3, 7])),
        ("--op avg --size 1 --weights w.npy", np.float64([np.nan, 3, 6, 12]), np.float64([8.5])),
    ],
)
def test_a_flag_sets_its_field(pool_anywhere, flags, x, expected):
    np.save("x.npy", x)
    np.save("w.npy", np.arange(4.0))
    pool_anywhere(f"{flags} x.npy -o y.npy")
    assert_same(np.load("y.npy"), expected)


def test_a_sum_that_does_not_divide_must_choose_its_windows(pool):
    np.save("x.npy", np.ones(9))
    assert "--windows" in pool.refusal("--op sum --size 4 x.npy -o y.npy")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--op max --levels 2 --size 1", "--factors"),
        ("--op max --factors 2 --levels 0", "--levels"),
        ("--op max --factors 2,0", "--factors is '2,0'"),
        ("--op max --factors 1,1,2,2", "--factors is '1,1,2,2'"),
        ("--op max --factors 2 --kernel 2", "kinds of window"),
        ("--op mode --factors 2 --mask x.npy", "takes no mask"),
        ("--op max --size 1 --output-dtype float32", "--output-dtype"),
        ("--op max --size 1 --weights x.npy", "--weights"),
        ("--op avg --kernel 2 --windows area", "--windows"),
    ],
)
def test_wrong_usage(pool, flags, cause):
    assert cause in pool.refusal(f"{flags} x.npy -o y.npy", status=2)
