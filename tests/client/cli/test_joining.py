"""--stack and --concatenate: one array from many files, and the file that names its rows."""

import itertools
import os
import resource
import shutil
import stat
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.client.cli.folders import RECORD, X, contents, files_in, put
from tests.client.cli.reference import adaptive, assert_same, max_pool, random, saved

STACK = "--op max2d --size 2 --stack"
CONCATENATE = "--op max2d --size 2 --concatenate"
ROW = max_pool(X, 2, 2)


def names(path="all.names.txt"):
    return Path(path).read_text(encoding="utf-8").splitlines()


def load_archive(path):
    return load_file(path) if path.endswith(".safetensors") else dict(np.load(path))


def put_many(rows):
    """Files of many sizes, some large enough to be streamed, with `rows(i)` on axis 0."""
    arrays = {}
    for i in range(150):
        height, width = (400, 400) if i % 50 == 7 else (3 + i % 5, 2 + i % 7)
        arrays[f"in/{i}.npy"] = random(rows(i), 2, height, width, seed=i)
    for path, array in arrays.items():
        put(path, array=array)
    return dict(sorted(arrays.items()))


@pytest.mark.parametrize("output", ["all.npy", "all.npz", "all.safetensors"])
def test_counts_are_joined_as_values_are(pool, output):
    put("in/a.npy", array=np.float32([1, np.nan, 3, 5]))
    put("in/b.npy", array=np.float32([2, 4, np.nan, np.nan]))
    pool(f"--op avg --size 2 --ignore nan --return-counts --stack in -o {output}")
    is_archive = output != "all.npy"
    counts = load_archive(output)["pooled.counts"] if is_archive else np.load("all.counts.npy")
    assert_same(counts, np.int64([[1, 2], [2, 0]]))


def test_a_name_that_the_outputs_format_cannot_hold_is_refused(pool):
    np.savez("reserved.npz", __metadata__=X)
    save_file({"a\0b": X}, "nul.safetensors")
    for source, output, cause in [
        ("reserved.npz", "all.safetensors", "'__metadata__', which is reserved"),
        ("nul.safetensors", "all.npz", "a NUL"),
    ]:
        assert cause in pool(f"{STACK} {source} -o {output}", status=1).stderr
        assert len(os.listdir()) == 2


def test_stack_gives_what_numpy_would_save(pool_anywhere):
    arrays = put_many(lambda i: 2)
    done = pool_anywhere(f"{STACK} --threads 4 in -o all.npy")
    expected = np.stack([max_pool(x, 2, 2) for x in arrays.values()])
    assert Path("all.npy").read_bytes() == saved(np.save, expected)
    assert names() == list(arrays)
    assert done.stdout == "150 files -> all.npy, all.names.txt: float32 [150,2,2,2,2]\n"
    assert sorted(os.listdir()) == ["all.names.txt", "all.npy", "in"]


def test_concatenate_joins_axis_0_and_counts_the_rows(pool_anywhere):
    arrays = put_many(lambda i: i % 4)
    pool_anywhere(f"{CONCATENATE} --threads 4 in -o all.npy")
    expected = np.concatenate([max_pool(x, 2, 2) for x in arrays.values()])
    assert Path("all.npy").read_bytes() == saved(np.save, expected)
    assert names() == [f"{path}\t{len(x)}" for path, x in arrays.items()]


@pytest.mark.parametrize("rank", range(11, 18))
def test_the_header_has_room_for_a_count_of_rows_with_more_digits(pool, rank):
    x = random(9, *[1] * rank, 4, 4)
    put(*(f"in/{i:02}.npy" for i in range(12)), array=x)
    pool(f"{CONCATENATE} --threads 1 --no-sync in -o all.npy")
    assert_same(np.load("all.npy"), np.concatenate([max_pool(x, 2, 2)] * 12))


def test_rows_are_sorted_over_all_arguments_and_a_file_named_twice_has_one(pool):
    put("b/x.npy", "a/x.npy", "a/x/y.npy", "a-b.npy")
    os.link("b/x.npy", "b/y.npy")
    pool(f"{STACK} b a a-b.npy ./a/x.npy -o all.npy")
    assert names() == ["a-b.npy", "a/x.npy", "a/x/y.npy", "b/x.npy", "b/y.npy"]
    assert_same(np.load("all.npy"), np.stack([ROW] * 5))


def test_each_name_is_one_line_of_text_that_gives_the_path_back(pool):
    stems = [b"a\nb", b"a\tb", b"a\rb", b"a\\x0ab", b"\xff", "é ü".encode(), "a\u2028b".encode()]
    paths = sorted(b"in/" + stem + b".npy" for stem in stems)
    put(*map(os.fsdecode, paths))
    pool(f"{CONCATENATE} in -o all.npy")
    spelt, counts = zip(*(line.split("\t") for line in names()), strict=True)
    assert [name.encode().decode("unicode_escape").encode("latin-1") for name in spelt] == paths
    assert set(counts) == {"2"}
    assert "in/é ü.npy" in spelt


@pytest.mark.parametrize("output", ["all.npy", "all.npz", "all.safetensors"])
def test_each_size_and_its_indices_get_an_array(pool_anywhere, output):
    arrays = [random(2, 8 + i, 9, seed=i) for i in range(3)]
    for i, x in enumerate(arrays):
        put(f"in/{i}.npy", array=x)
    pool_anywhere("--op max2d --size 1 --size 3 --indices --stack in -o", f"out/{output}")
    if output == "all.npy":
        stem, found = "all", {path.stem: np.load(path) for path in Path("out").glob("*.npy")}
    else:
        stem, found = "pooled", load_archive(f"out/{output}")
        assert files_in("out") == sorted([output, "all.names.txt"])
    assert len(found) == 4
    for level, size in enumerate([1, 3]):
        values, indices = zip(*(adaptive(x, "max", size, size) for x in arrays), strict=True)
        assert_same(found[f"{stem}.{level}"], np.stack(values))
        assert_same(found[f"{stem}.{level}.indices"], np.stack(indices))
    assert len(names("out/all.names.txt")) == 3


def test_inputs_may_be_stored_in_any_way(pool):
    put("in/a.npy", array=np.asfortranarray(X.astype(">f4")))
    np.savez_compressed("in/b.npz", features=X, label=3)
    save_file({"x": X}, "in/c.safetensors")
    done = pool(f"{STACK} in -o all.npy")
    assert_same(np.load("all.npy"), np.stack([ROW] * 3))
    assert "copied" not in done.stderr


@pytest.mark.parametrize("output", ["all.npz", "all.safetensors"])
def test_an_archive_takes_several_members_by_their_names(pool, output):
    os.mkdir("in")
    np.savez("in/0.npz", a=X, b=X[:, ::-1], label=1)
    np.savez("in/1.npz", b=X + 1, a=X + 2)
    assert "--tensor" in pool(f"{STACK} in -o all.npy", status=1).stderr
    pool(f"{STACK} in -o {output}")
    found = load_archive(output)
    assert sorted(found) == ["a", "b"]
    assert_same(found["a"], np.stack([ROW, ROW + 2]))
    assert_same(found["b"], np.stack([max_pool(X[:, ::-1], 2, 2), ROW + 1]))
    np.savez("in/2.npz", a=X, c=X)
    assert "in/2.npz: it gives 'a'" in pool(f"{STACK} in -o {output}", status=1).stderr


def test_bfloat16_stays_bfloat16_in_safetensors(pool):
    save_file({"x": X.astype(ml_dtypes.bfloat16)}, "x.safetensors")
    pool(f"{STACK} x.safetensors -o all.safetensors")
    assert_same(load_file("all.safetensors")["x"], ROW[None].astype(ml_dtypes.bfloat16))


@pytest.mark.parametrize("flags", [STACK, CONCATENATE])
def test_each_input_at_fault_is_named_and_the_old_output_stays(pool_anywhere, flags):
    put(*(f"in/{i:02}.npy" for i in range(30)), array=X[None])
    pool_anywhere(f"{flags} in -o out/all.npy")
    before = contents("out")
    put("in/05.npy", array=random(1, 3, 8, 9))
    put("in/15.npy", array=X[None].astype(np.float64))
    put("in/20.npy", array=X)
    Path("in/29.npy").write_bytes(saved(np.save, X[None])[:-1])
    done = pool_anywhere(f"{flags} in -o out/all.npy", status=1)
    *faults, last = done.stderr.splitlines()
    unlike = "which cannot be joined to the float32 [1,2,2,2] of in/00.npy"
    assert sorted(faults)[:3] == [
        f"adaptpool: in/05.npy: it gives float32 [1,3,2,2], {unlike}",
        f"adaptpool: in/15.npy: it gives float64 [1,2,2,2], {unlike}",
        f"adaptpool: in/20.npy: it gives float32 [2,2,2], {unlike}",
    ]
    assert "in/29.npy: truncated" in max(faults)
    assert (last, done.stdout) == ("adaptpool: nothing was written", "")
    assert contents("out") == before


def test_damage_that_shows_only_in_the_data_writes_nothing(pool):
    put("in/a.npy")
    archive = bytearray(saved(np.savez, x=X))
    archive[400] ^= 1
    Path("in/b.npz").write_bytes(archive)
    assert "in/b.npz" in pool(f"{STACK} in -o all.npy", status=1).stderr
    assert os.listdir() == ["in"]


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ("empty", "empty: it holds no"),
        ("in empty", "empty: it holds no"),
        ("in missing.npy", "missing.npy: cannot open"),
        ("in --exclude a.npy", "--exclude"),
    ],
)
def test_inputs_that_are_not_there_write_nothing(pool, inputs, cause):
    put("in/a.npy")
    os.mkdir("empty")
    assert cause in pool(f"{STACK} {inputs} -o all.npy", status=1).stderr
    assert sorted(os.listdir()) == ["empty", "in"]


def test_concatenate_needs_one_count_of_rows_for_each_input(pool):
    put("x.npy")
    done = pool("--op max1d --axis 0 --size 1 --size 2 --concatenate x.npy -o all.npy", status=1)
    assert "as many rows in each" in done.stderr


def test_a_count_of_rows_cannot_overflow(pool):
    put("in/a.npy", "in/b.npy", array=np.empty((2**62, 0, 1), np.uint8))
    done = pool("--op max1d --size 1 --concatenate in -o all.npy", status=1)
    assert "in/b.npy: with its rows" in done.stderr


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("--concatenate -o all.npy", "give one"),
        ("-o out/", "ends in .npy"),
        ("-o all.csv", "ends in .npy"),
        ("-o in/a.npy", "would overwrite the input in/a.npy"),
        ("-o folder.npy", "folder.npy exists and is not a regular file"),
        ("-o kept.npy", "kept.names.txt is read-only"),
    ],
)
def test_wrong_usage_is_refused_before_any_work(pool, rest, cause):
    put("in/a.npy", "in/b.npy")
    os.mkdir("folder.npy")
    Path("kept.names.txt").touch(0o444)
    assert cause in pool.refusal(f"{STACK} in {rest}", status=2)


@pytest.mark.parametrize("folder", ["in", "in/joined"])
def test_an_output_in_the_input_folder_is_never_an_input(pool, folder):
    put("in/a.npy", "in/b.npy", "in/c.npy")
    for output in ("all.npy", "all.npy", "other.npz"):
        pool(f"{CONCATENATE} in -o {folder}/{output}")
    os.remove("in/a.npy")
    pool(f"{CONCATENATE} in -o {folder}/all.npy")
    assert_same(np.load(f"{folder}/all.npy"), np.concatenate([ROW] * 2))
    pool("--op max2d --size 2 in -o out")
    assert files_in("out") == ["b.npy", "c.npy"]


def test_skip_existing_skips_only_the_same_result_of_the_same_inputs(pool):
    def skips(flags=STACK):
        return "skipped" in pool(f"{flags} --skip-existing in -o all.npy").stderr

    put("in/a.npy", "in/b.npy")
    assert not skips()
    assert skips()
    for change in (
        lambda: put("in/c.npy"),
        lambda: put("in/a.npy", array=X + 1),
        lambda: os.rename("in/b.npy", "in/d.npy"),
        lambda: os.remove("in/c.npy"),
        lambda: os.remove("all.names.txt"),
        lambda: os.remove("all.npy"),
    ):
        change()
        assert not skips()
    assert_same(np.load("all.npy"), np.stack([ROW + 1, ROW]))
    assert not skips(CONCATENATE)
    assert skips(CONCATENATE)
    assert sorted(os.listdir()) == [RECORD, "all.names.txt", "all.npy", "in"]


def test_the_outputs_are_as_private_as_the_most_private_input(pool):
    put("in/a.npy", "in/b.npy", "in/c.npy")
    os.chmod("in/b.npy", 0o600)
    pool(f"{STACK} in -o all.npy")
    assert {stat.S_IMODE(os.stat(path).st_mode) for path in ("all.npy", "all.names.txt")} == {0o600}


def test_an_output_that_cannot_grow_is_said_once(pool):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    put(*(f"in/{i}.npy" for i in range(100)))
    done = pool(f"{STACK} in -o all.npy", preexec_fn=limit, status=1)
    assert done.stderr.splitlines() == [
        "adaptpool: cannot write all.npy: File too large",
        "adaptpool: nothing was written",
    ]
    assert os.listdir() == ["in"]


@pytest.mark.parametrize(
    ("call", "fault"),
    [
        ("pwrite64", "error=ENOSPC"),
        ("fsync", "error=EIO"),
        ("linkat", "error=ENOSPC"),
        ("pwrite64", "signal=INT"),
        ("/^rename", "signal=TERM"),
        ("/^rename", "signal=KILL"),
    ],
)
def test_a_fault_at_any_step_never_pairs_an_array_with_other_names(pool, call, fault):
    put("in/a.npy")
    pool(f"{STACK} in -o old/all.npy")
    put("in/b.npy")
    pool(f"{STACK} in -o new/all.npy")
    old, new = contents("old"), contents("new")
    for step in itertools.count(1):
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree("old", "out")
        strace = ["strace", "-f", "--output=trace", f"--inject={call}:{fault}:when={step}"]
        argv = [*strace, *pool.argv(f"{STACK} --threads 1 in -o out/all.npy")]
        if subprocess.run(argv).returncode == 0:
            break
        if fault == "signal=KILL":
            assert contents("out")["all.npy"] in (old["all.npy"], new["all.npy"])
            assert "all.names.txt" not in files_in("out")
        else:
            assert contents("out") in (old, new)
    assert step > 2
    assert contents("out") == new
