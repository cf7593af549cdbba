"""The flags of `adaptpool pool` give the results that NumPy computes."""

import os
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.client.cli.folders import files_in
from tests.client.cli.reference import (
    adaptive,
    assert_mean,
    assert_same,
    fixed_windows,
    max_pool,
    pool_windows,
    random,
)
from tests.support.server_process import ROOT

FILL = -9223372036854775806  # netCDF's, for int64.


@pytest.fixture
def x(own_folder):
    array = random(2, 3, 8, 9)
    np.save("x.npy", array)
    return array


@pytest.mark.parametrize(
    ("op", "size"), [("max1d", (4,)), ("min2d", (5, 7)), ("max", (2, 11, 3)), ("max2d", (None, 7))]
)
def test_values_and_indices_go_to_two_files(pool_anywhere, x, op, size):
    done = pool_anywhere(f"--op {op} --size {','.join(map(str, size))} --indices x.npy -o y.npy")
    values, indices = adaptive(x, op[:3], *size)
    assert_same(np.load("y.npy"), values)
    assert_same(np.load("y.indices.npy"), indices)
    assert done.stdout.startswith("x.npy -> y.npy, y.indices.npy: float32 [2,3,8,9] -> [2,")


@pytest.mark.parametrize(
    "typed", ["5,7", "5x7", "(5, 7)", "[5,7]", "5 7", "5 × 7", "5.0,7", "(5, 7,)"]
)
def test_a_size_may_be_typed_in_many_ways(pool, x, typed):
    pool("--op max x.npy -o y.npy --size", typed)
    assert_same(np.load("y.npy"), max_pool(x, 5, 7))


def test_one_size_serves_all_axes_of_the_operator(pool_anywhere, x):
    pool_anywhere("--op avg3d --size 2 x.npy -o y.npy")
    assert_mean(np.load("y.npy"), adaptive(x, "avg", 2, 2, 2)[0])


@pytest.mark.parametrize("flags", ["--channels-last", "--axis 1", "--axis -3"])
def test_other_axes_can_be_pooled(pool_anywhere, x, flags):
    pool_anywhere(f"--op max2d --size 2,5 --indices --index-dtype int32 {flags} x.npy -o y.npy")
    values, indices = adaptive(np.moveaxis(x, -1, 1), "max", 2, 5)
    assert_same(np.load("y.npy"), np.moveaxis(values, 1, -1))
    assert_same(np.load("y.indices.npy"), np.moveaxis(indices, 1, -1).astype(np.int32))


def test_a_fixed_pool_takes_kernel_stride_and_padding(pool_anywhere, x):
    windows = [fixed_windows(length, 3, 2, 1) for length in (8, 9)]
    flags = "--kernel 3 --stride 2 --padding 1 x.npy -o y.npy"
    pool_anywhere(f"--op max2d --indices {flags}")
    values, indices = pool_windows(x, "max", windows)
    assert_same(np.load("y.npy"), values)
    assert_same(np.load("y.indices.npy"), indices)

    pool_anywhere(f"--op avg2d --no-count-padding {flags}")
    assert_mean(np.load("y.npy"), pool_windows(x, "avg", windows)[0])

    pool_anywhere(f"--op avg2d --count-padding {flags}")
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = [fixed_windows(length, 3, 2, 0) for length in (10, 11)]
    assert_mean(np.load("y.npy"), pool_windows(padded, "avg", windows)[0])


def test_the_stride_defaults_to_the_kernel(pool, x):
    pool("--op max --kernel 2x3 x.npy -o y.npy")
    assert_same(np.load("y.npy"), x.reshape(2, 3, 4, 2, 3, 3).max(axis=(3, 5)))


@pytest.mark.parametrize("dtype", ["i8", "u1", ">i4", "f4"])
def test_lengths_give_a_masked_mean(pool_anywhere, dtype):
    tokens, lengths = random(3, 6, 4), [6, 1, 4]
    expected = np.stack([tokens[i, :n].mean(0, keepdims=True) for i, n in enumerate(lengths)])
    tokens[1, 1:] = np.nan
    np.save("x.npy", tokens)
    np.save("n.npy", np.array(lengths, dtype))
    pool_anywhere("--op avg1d --size 1 --channels-last --lengths n.npy x.npy -o y.npy")
    assert_mean(np.load("y.npy"), expected)


@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_each_region_gets_its_own_grid(pool_anywhere, x, dtype):
    np.save("boxes.npy", np.asfortranarray([[1, 2, 4, 12, 10], [0, 0, 0, 6, 14]], dtype))
    pool_anywhere("--op max2d --size 2 --regions boxes.npy --spatial-scale 0.5 x.npy -o y.npy")
    expected = [max_pool(x[1, :, 2:6, 1:7], 2, 2), max_pool(x[0, :, 0:8, 0:4], 2, 2)]
    assert_same(np.load("y.npy"), np.stack(expected))


def test_spans_come_from_a_file_for_each_axis_and_serve_every_input(pool_anywhere):
    rows, columns = [(2, 8), (0, 3)], [(8, 9), (1, 5), (0, 9)]
    np.save("rows.npy", np.uint8(rows))
    np.save("columns.npy", np.float32(columns))
    os.mkdir("in")
    arrays = {f"{n}.npy": random(n, 8, 9, 2) for n in (1, 3)}
    for name, array in arrays.items():
        np.save(f"in/{name}", array)
    pool_anywhere("--op max --spans rows.npy --spans columns.npy --channels-last in -o out")
    for name, array in arrays.items():
        expected = [[array[:, a:b, c:d].max((1, 2)) for c, d in columns] for a, b in rows]
        assert_same(np.load(f"out/{name}"), np.moveaxis(expected, 2, 0))


def test_counts_go_to_a_file_of_their_own_at_each_level(pool_anywhere):
    np.save("x.npy", np.int16([7, 0, 9, 8]))
    pool_anywhere("--op min --size 1 --size 2 --ignore 0 --indices --return-counts x.npy -o y.npy")
    assert {name: np.load(name).tolist() for name in os.listdir() if name != "x.npy"} == {
        "y.0.npy": [7],
        "y.0.indices.npy": [0],
        "y.0.counts.npy": [3],
        "y.1.npy": [7, 8],
        "y.1.indices.npy": [0, 3],
        "y.1.counts.npy": [1, 2],
    }


@pytest.mark.parametrize(
    ("content", "cause"), [([0, 2], "--spans f.npy"), ([[0, 10]], "--spans[0][0] is (0, 10)")]
)
def test_bad_spans_are_named(pool, x, content, cause):
    np.save("f.npy", content)
    assert cause in pool.refusal("--op max --spans f.npy x.npy -o y.npy")


@pytest.mark.parametrize(
    ("flag", "content", "cause"),
    [
        ("--lengths", [8, -1], "--lengths[1]"),
        ("--lengths", [8, 8, 8], "--lengths"),
        ("--lengths", [8, 1.5], "--lengths f.npy"),
        ("--lengths", ["a", "b"], "strings"),
        ("--mask", [1, 0, 1], "--mask"),
        ("--mask", np.ones((8, 9)), "float64"),
        ("--mask", ["a"], "--mask f.npy"),
        ("--regions", [[0, 1, 2, 3]], "--regions f.npy"),
        ("--regions", [[5, 0, 0, 3, 3]], "--regions[0]"),
    ],
)
def test_bad_lengths_masks_and_boxes_are_named(pool, x, flag, content, cause):
    np.save("f.npy", content)
    assert cause in pool.refusal(f"--op max2d --size 2 {flag} f.npy x.npy -o y.npy")


@pytest.mark.parametrize(
    ("flags", "cells", "expected"),
    [
        ("--op avg --size 1 --mask m.npy", np.float32([np.nan, 9, 2, 4]), np.float32([3])),
        ("--op max --size 2 --mask m.npy", np.float32([8, 9, 2, 4]), np.float32([0, 4])),
        ("--op avg --size 2 --ignore -9999", np.int16([10, *[-9999] * 3]), np.float32([10, -9999])),
        ("--op avg --size 1 --ignore NaN", np.float32([np.nan, 1, 2]), np.float32([1.5])),
        ("--op min --size 1 --ignore -inf", np.float32([-np.inf, 1]), np.float32([1])),
        ("--op max --size 1 --ignore 9.96921e36", np.float32([9.96921e36, 1]), np.float32([1])),
        ("--op min --size 1 --ignore -9223372036854775808", np.int64([-(2**63), 7]), np.int64([7])),
        (f"--op max --size 1 --ignore {FILL}", np.int64([FILL, FILL - 1]), np.int64([FILL - 1])),
        (f"--op max --size 1 --ignore {2**64 - 1}", np.uint64([2**64 - 1, 7]), np.uint64([7])),
        ("--op max --kernel 2 --ceil-mode --min-count 2", np.int8([1, 2, 3]), np.int8([2, 0])),
        ("--op min --size 1 --ignore 0", np.uint8([0, 7]), np.uint8([7])),
        ("--op avg --kernel 2 --ceil-mode", np.float32([1, 2, 3, 4, 5]), np.float32([1.5, 3.5, 5])),
        (
            "--op sum --kernel 2 --dilation 3 --stride 1",
            np.int8([99, 2, 3, 99, 5]),
            np.int64([198, 7]),
        ),
    ],
)
def test_cells_left_out_and_the_other_fixed_pools(pool_anywhere, flags, cells, expected):
    np.save("x.npy", cells)
    np.save("m.npy", [False, False, True, True])
    pool_anywhere(f"{flags} x.npy -o y.npy")
    assert_same(np.load("y.npy"), expected)


def test_one_mask_serves_a_folder_of_small_and_streamed_files(pool_anywhere):
    mask = np.asfortranarray(random(300, 400, dtype=">i2", seed=1) % 2)
    np.save("m.npy", mask)
    os.mkdir("in")
    arrays = {f"{n}.npy": random(n, 300, 400) for n in (1, 9)}
    for name, array in arrays.items():
        np.save(f"in/{name}", np.where(mask, array, np.nan))
    pool_anywhere("--op avg2d --size 1 --mask m.npy in -o out")
    for name, array in arrays.items():
        assert_mean(np.load(f"out/{name}")[:, 0, 0], array[:, mask != 0].mean(1, np.float64))


def test_a_repeated_size_gives_numbered_files(pool_anywhere, x):
    pool_anywhere("--op max2d --size 1 --size 2,3 --indices x.npy -o y.npy")
    assert len(os.listdir()) == 5
    for level, size in enumerate([(1, 1), (2, 3)]):
        values, indices = adaptive(x, "max", *size)
        assert_same(np.load(f"y.{level}.npy"), values)
        assert_same(np.load(f"y.{level}.indices.npy"), indices)


def test_the_pyramid_example_builds_the_flat_vector(adaptpool_bin, x, monkeypatch):
    monkeypatch.setenv("PATH", str(adaptpool_bin.parent), prepend=os.pathsep)
    monkeypatch.setattr(sys, "argv", ["pyramid.py", "x.npy", "vector.npy"])
    runpy.run_path(str(ROOT / "client/cli/examples/pyramid.py"), run_name="__main__")
    levels = [max_pool(x, n, n).reshape(2, -1) for n in (1, 2, 3, 6)]
    assert_same(np.load("vector.npy"), np.concatenate(levels, axis=1))
    assert np.load("vector.npy").shape == (2, 3 * 50)


@pytest.mark.parametrize(
    ("shape", "size", "pooled"),
    [((0, 3, 8, 9), "5,7", (0, 3, 5, 7)), ((2, 3, 8, 9), "0,7", (2, 3, 0, 7))],
)
def test_an_empty_result_has_the_right_shape(pool_anywhere, shape, size, pooled):
    np.save("x.npy", np.zeros(shape, np.float32))
    pool_anywhere(f"--op max --size {size} --indices x.npy -o y.npy")
    assert np.load("y.npy").shape == np.load("y.indices.npy").shape == pooled


@pytest.mark.parametrize(
    ("shape", "flags", "cause"),
    [
        ((3, 0), "--size 2", "[3,0]"),
        ((), "--size 2", "[]"),
        ((9,), "--size 2,2", "--size"),
        ((3, 9), "--size 2 --axis 5", "--axis"),
        ((3, 9), "--kernel 10", "--kernel"),
        ((3, 9), "--size 100000000000000", "above the limit"),
    ],
)
def test_an_input_that_does_not_fit_the_flags_fails(pool, shape, flags, cause):
    np.save("x.npy", np.zeros(shape, np.float32))
    line = pool.refusal(f"--op max {flags} x.npy -o y.npy")
    assert line.startswith("adaptpool: x.npy: ")
    assert cause in line


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--size 2", "--op"),
        ("--op norm --size 2", "--op is 'norm'"),
        ("--op max4d --size 2", "--op is 'max4d'"),
        ("--op max", "--size"),
        ("--op max --size -2", "--size is '-2'"),
        ("--op max --size 5,,7", "--size is '5,,7'"),
        ("--op max --size 2.5", "--size is '2.5'"),
        ("--op max --size ''", "--size"),
        ("--op max --size 99999999999999999999", "--size"),
        ("--op max --size 1,1,1,1", "--size"),
        ("--op max2d --size 1,2,3", "--size has 3 entries"),
        ("--op avg --size 2 --indices", "--indices"),
        ("--op max --size 2 --kernel 2", "kinds of window"),
        ("--op max --size 2 --spans x.npy", "kinds of window"),
        ("--op max2d --spans x.npy", "a file for each of the 2 pooled axes"),
        ("--op max --spans x.npy --lengths x.npy", "need --size"),
        ("--op max --size 2 --min-count -1", "--min-count is -1"),
        ("--op max --size 2 --min-count 1.5", "--min-count is '1.5'"),
        ("--op max --kernel 2 --kernel 3", "--kernel"),
        ("--op max --size 2 --stride 2", "--kernel"),
        ("--op max --size 2 --ceil-mode", "need --kernel"),
        ("--op max --size 2 --dilation 2", "need --kernel"),
        ("--op max --kernel 2 --dilation 0", "--dilation"),
        ("--op max --kernel 9 --dilation 9223372036854775807", "dilation"),
        ("--op sum --size 2 --indices", "--indices"),
        ("--op mean2d --size 2", "for a mean, write avg"),
        ("--op sum --size 2 --windows exact", "--windows is 'exact', but must be overlap or area"),
        ("--op avg --size 2 --output-dtype complex64", "--output-dtype is 'complex64'"),
        ("--op max --size 2 --ignore none", "--ignore is 'none'"),
        ("--op max --size 2 --ignore ''", "--ignore is ''"),
        ("--op max --size 2 --ignore 1e999", "--ignore is '1e999'"),
        ("--op max --size 2 --ignore -9223372036854775809", "64-bit integer holds"),
        ("--op max --kernel 0", "--kernel"),
        ("--op max --kernel 2 --stride 0", "--stride"),
        ("--op max --kernel 2 --padding 2", "--padding"),
        ("--op avg --kernel 3 --padding 1", "--no-count-padding"),
        ("--op max --size 2 --axis 1 --channels-last", "--channels-last"),
        ("--op max --size 2 --index-dtype int32", "--indices"),
        ("--op max --size 2 --indices --index-dtype int8", "--index-dtype"),
        ("--op max --size 2 --dtype float32", "--dtype"),
        ("--op max --size 2 --threads 0", "--threads"),
        ("--op max --size 2 --spatial-scale 2", "--regions"),
        ("--op max --size 2 --lengths x.npy x.npy", "one input"),
        ("--op max --size 2 --timeout 1s", "--server"),
        ("--op max --size 2 --server ''", "--server"),
        ("--op max --size 2 --server unix:s --timeout soon", "--timeout is 'soon'"),
        ("--op max --size 2 --server unix:s --tls-cert x.npy", "--tls-key"),
        ("--op max --size 2 --server unix:s --tls-ca absent.crt", "--tls-ca absent.crt"),
        ("--op max --size 2 --frobnicate", "--frobnicate"),
    ],
)
def test_wrong_usage_names_the_flag(pool, x, flags, cause):
    assert cause in pool.refusal(f"{flags} x.npy -o y.npy", status=2)


def test_the_output_must_have_the_inputs_format(pool, x):
    assert "must end in .npy" in pool.refusal("--op max --size 2 x.npy -o y.npz", status=2)


@pytest.mark.parametrize("output", ["new/deep/", "old"])
def test_one_file_lands_in_a_folder_under_its_name(pool, x, output):
    os.mkdir("old")
    pool(f"--op max --size 2 x.npy -o {output}")
    assert_same(np.load(Path(output, "x.npy")), max_pool(x, 2))


def test_an_input_may_be_named_like_a_subcommand(pool, x):
    os.renames("x.npy", "info/x.npy")
    pool("--op max --size 2 info -o bench")
    assert files_in("bench") == ["x.npy"]


def test_a_large_file_gives_the_same_bytes_on_every_path(pool, server):
    x = np.random.default_rng(0).random((3, 5, 600, 700), np.float32)
    np.save("x.npy", x)
    for i, flags in enumerate(["--threads 1", "--threads 3", f"--server {server.address}"]):
        pool(f"--op avg2d --size 5,7 {flags} x.npy -o {i}.npy")
    assert_mean(np.load("0.npy"), adaptive(x, "avg", 5, 7)[0])
    assert len({Path(f"{i}.npy").read_bytes() for i in range(3)}) == 1


def test_a_large_file_goes_to_a_server_on_this_host_through_shared_memory(
    adaptpool, pool, start_server
):
    server = start_server("--listen", "unix:s", "--log-level", "debug")
    assert "shared-memory: on" in adaptpool("info --server unix:s").stdout
    x = np.random.default_rng(0).standard_normal((3, 1_000_000), np.float32)
    np.save("x.npy", x)
    pool("--op max1d --size 10 x.npy -o y.npy --server unix:s")
    assert np.array_equal(np.load("y.npy"), x.reshape(3, 10, -1).max(axis=2))
    assert 'method="SharedMemory" code="OK"' in server.log()
