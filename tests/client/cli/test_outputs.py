"""What a run may replace, remove or skip, and who may read what it writes."""

import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.client.cli.folders import RECORD, X, contents, files_in, put
from tests.client.cli.reference import adaptive, assert_mean, assert_same, max_pool

MAX = "--op max2d --size 3"


def assert_refused(pool, line, cause="--overwrite"):
    before = contents(".")
    assert cause in pool.refusal(line, status=2)
    assert contents(".") == before


def pooled_inputs(done):
    return sorted(line.split()[0] for line in done.stdout.splitlines())


def flip_last_bit(path):
    """An edit that keeps the inode, the size and the mtime."""
    before = os.stat(path)
    content = Path(path).read_bytes()
    Path(path).write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("flags", ["", "--skip-existing"])
@pytest.mark.parametrize(
    ("paths", "original"), [("d -o d/val", "d/val/a.npy"), ("d/val -o d", "d/a.npy")]
)
def test_originals_in_an_output_folder_are_replaced_only_on_request(pool, paths, original, flags):
    put("d/0.npy", "d/a.npy", "d/val/1.npy", "d/val/a.npy")
    assert_refused(pool, f"{MAX} {flags} {paths}", original)
    pool(f"{MAX} {flags} --overwrite {paths}")
    assert_same(np.load(original), max_pool(X, 3, 3))


@pytest.mark.parametrize("flags", ["", "--skip-existing"])
@pytest.mark.parametrize("change", ["edited", "emptied", "swapped", "linked", "dangling"])
def test_an_output_that_has_changed_is_neither_replaced_nor_skipped(pool, change, flags):
    put("in/a.npy")
    put("in/b.npy", array=X + 1)
    pool(f"{MAX} in -o out")
    if change == "edited":
        flip_last_bit("out/a.npy")
    elif change == "emptied":
        os.truncate("out/a.npy", 0)
    elif change == "swapped":
        os.rename("out/b.npy", "out/a.npy")
    else:
        os.rename("out/a.npy", "moved.npy")
        os.symlink("../moved.npy" if change == "linked" else "nowhere", "out/a.npy")
    assert "out/a.npy exists" in pool.refusal(f"{MAX} {flags} in -o out", status=2)
    pool(f"{MAX} {flags} --overwrite in -o out")
    assert_same(np.load("out/a.npy"), max_pool(X, 3, 3))


def test_outputs_are_known_after_their_folder_is_copied_or_entered(pool):
    put("in/sub/x.npy")
    pool(f"{MAX} in -o first")
    shutil.copytree("first", "out", copy_function=shutil.copyfile)
    assert "1 skipped" in pool(f"{MAX} --skip-existing in/sub -o out/sub").stderr
    pool("--op max2d --size 2 in -o out")
    assert_same(np.load("out/sub/x.npy"), max_pool(X, 2, 2))


@pytest.mark.parametrize("output", ["out/", "out/x.npy"])
def test_a_read_only_file_is_replaced_only_on_request(pool, output):
    put("x.npy")
    pool("--op max2d --size 2 x.npy -o out/")
    os.chmod("out/x.npy", 0o444)
    pool("--op max2d --size 2 --skip-existing x.npy -o out/")
    assert_refused(pool, f"{MAX} x.npy -o {output}", "out/x.npy is read-only")
    pool(f"{MAX} --overwrite x.npy -o {output}")
    assert_same(np.load("out/x.npy"), max_pool(X, 3, 3))


def test_one_output_file_replaces_what_it_writes_and_deletes_nothing(pool):
    put("x.npy", "y.npy", "y.indices.npy", "y.0.npy")
    errors = pool(f"{MAX} x.npy -o y.npy").stderr
    assert re.findall(r"(\S+) is from before", errors) == ["y.0.npy", "y.indices.npy"]
    assert sorted(os.listdir()) == ["x.npy", "y.0.npy", "y.indices.npy", "y.npy"]
    assert_same(np.load("y.indices.npy"), X)
    pool(f"{MAX} --indices x.npy -o y.npy")
    assert_same(np.load("y.indices.npy"), adaptive(X, "max", 3, 3)[1])


@pytest.mark.parametrize(
    ("flags", "stem"),
    [("", "y"), ("--size 2", "y.1"), ("--stack", "y"), ("--skip-existing --overwrite", "y")],
)
def test_unrecorded_indices_and_counts_of_replaced_values_are_renamed(pool, flags, stem):
    put("x.npy")
    for mark in (".old", ".old2"):
        pool(f"{MAX} {flags.split('--skip')[0]} --indices --return-counts x.npy -o y.npy")
        parts = {name: np.load(name) for name in (f"{stem}.indices.npy", f"{stem}.counts.npy")}
        errors = pool(f"{MAX.replace('max', 'min')} {flags} x.npy -o y.npy").stderr
        for name, old in parts.items():
            assert f"renamed {name} to {name}{mark}," in errors
            assert not os.path.exists(name)
            assert_same(np.load(name + mark), old)


def test_counts_of_another_shape_than_the_replaced_values_stay(pool):
    put("x.npy", "y.npy")
    np.save("y.counts.npy", np.arange(3))
    assert "y.counts.npy is from before" in pool(f"{MAX} x.npy -o y.npy").stderr
    assert_same(np.load("y.counts.npy"), np.arange(3))


@pytest.mark.parametrize("flags", ["", "--overwrite"])
def test_a_users_files_beside_an_output_are_never_removed(pool, flags):
    put("in/x.npy")
    pool(f"{MAX} --indices in -o out")
    put("out/x.indices.npy", "out/x.0.npy")
    assert "out/x.indices.npy is from before" in pool(f"{MAX} {flags} in -o out").stderr
    assert_same(np.load("out/x.indices.npy"), X)
    assert_same(np.load("out/x.0.npy"), X)


def test_a_new_result_takes_the_place_of_all_parts_of_the_old(pool):
    put("in/x.npy", "other/x.7.npy")
    pool(f"{MAX} other -o out")
    for flags, suffixes in [
        ("--size 2 --size 1", [".0", ".1", ".2"]),
        ("--size 2 --indices", [".0", ".0.indices", ".1", ".1.indices"]),
        ("--indices", ["", ".indices"]),
        ("--return-counts", ["", ".counts"]),
        ("", [""]),
        ("--size 2", [".0", ".1"]),
    ]:
        pool(f"{MAX} {flags} --skip-existing in -o out")
        assert files_in("out") == sorted(f"x{suffix}.npy" for suffix in [*suffixes, ".7"])


def test_a_folders_own_outputs_are_not_pooled_with_it_again(pool):
    put("f/x.npy", "f/sub/y.npy")
    pool("--op max2d --size 4 f -o f/p4")
    put("f/p4/mine.npy")
    assert "passed over 2 outputs" in pool("--op max2d --size 2 f -o f/p2").stderr
    assert files_in("f/p2") == ["p4/mine.npy", "sub/y.npy", "x.npy"]
    pool("--op max2d --size 1 f/p4 -o again")
    assert files_in("again") == ["mine.npy", "sub/y.npy", "x.npy"]


def test_a_folders_own_outputs_are_known_through_a_link_and_from_another_user(pool):
    put("f/x.npy")
    os.makedirs("scratch/deep")
    os.symlink("../scratch/deep", "f/p4")
    pool("--op max2d --size 4 ./f/ -o f/p4")
    os.rename(f"f/p4/{RECORD}", "f/p4/.adaptpool-outputs-12345")
    pool("--op max2d --size 2 f -o f/p2")
    assert files_in("f/p2") == ["x.npy"]


def test_outputs_whose_inputs_are_not_in_the_folder_are_pooled(pool):
    put("x.npy", "all/raw/y.npy")
    pool(f"{MAX} x.npy -o moved/")
    os.rename("moved", "all/moved")
    pool(f"{MAX} all/raw -o all/left")
    shutil.rmtree("all/raw")
    pool(f"{MAX} all -o out")
    assert files_in("out") == ["left/y.npy", "moved/x.npy"]


def test_a_pyramid_beside_its_inputs_can_be_redone(pool):
    put("f/x.npy")
    for _ in range(2):
        pool(f"{MAX} --size 2 f -o f")
        assert files_in("f") == ["x.0.npy", "x.1.npy", "x.npy"]


@pytest.mark.parametrize("inputs", ["in", "in/a.npy in/b.npy"])
def test_a_folder_gets_a_tensor_files_name_only_with_a_slash(pool, inputs):
    put("in/a.npy", "in/b.npy")
    assert_refused(pool, f"{MAX} {inputs} -o all.npy", "names a file")
    pool(f"{MAX} {inputs} -o all.npy/")
    assert files_in("all.npy") == ["a.npy", "b.npy"]


def test_skip_existing_redoes_only_what_is_incomplete(pool):
    put("in/done.npy", "in/no_indices.npy", "in/no_values.npy")
    np.savez("in/done.npz", t=X)
    np.savez("in/no_indices.npz", t=X)
    pool(f"{MAX} --indices in -o out")
    pool(f"{MAX} in/no_indices.npz -o out")
    os.remove("out/no_indices.indices.npy")
    os.remove("out/no_values.npy")
    done = pool(f"{MAX} --indices --skip-existing in -o out")
    assert pooled_inputs(done) == ["in/no_indices.npy", "in/no_indices.npz", "in/no_values.npy"]
    assert "2 skipped" in done.stderr
    assert_same(np.load("out/no_indices.indices.npy"), adaptive(X, "max", 3, 3)[1])


def test_skip_existing_redoes_the_result_of_other_flags(pool):
    np.savez("x.npz", a=X, b=X)
    for lengths, flags in [
        (8, "--op max2d --size 2"),
        (8, "--op avg2d --size 2"),
        (8, "--op avg2d --size 2 --channels-last"),
        (8, "--op avg2d --size 2 --lengths n.npy"),
        (5, "--op avg2d --size 2 --lengths n.npy"),
        (1, "--op avg1d --size 2 --axis 0 --mask n.npy"),
        (0, "--op avg1d --size 2 --axis 0 --mask n.npy"),
        (5, "--op sum2d --kernel 2"),
        (5, "--op sum2d --kernel 2 --ceil-mode"),
        (5, "--op sum2d --kernel 2 --dilation 2"),
        (5, "--op sum2d --kernel 2 --min-count 2"),
        (5, "--op sum2d --kernel 2 --return-counts"),
        (5, "--op sum2d --kernel 2 --ignore 0"),
        (5, "--op sum2d --kernel 2 --ignore nan"),
        (5, "--op avg2d --size 4 --tensor a"),
        (5, "--op avg2d --size 4 --tensor b"),
    ]:
        np.save("n.npy", [lengths, 3])
        line = f"{flags} --skip-existing x.npz -o out/"
        assert [pooled_inputs(pool(line)) for _ in range(2)] == [["x.npz"], []], flags
    with np.load("out/x.npz") as output:
        assert_mean(output["b"], adaptive(X, "avg", 4, 4)[0])


def test_skip_existing_redoes_the_result_of_another_input(pool):
    put("a/x.npy")
    put("b/x.npy", array=X + 1)
    for path in ("a/x.npy", "b/x.npy"):
        os.utime(path, (1e9, 1e9))
    for folder in "ab":
        assert pooled_inputs(pool(f"{MAX} --skip-existing {folder} -o out")) == [f"{folder}/x.npy"]
    flip_last_bit("b/x.npy")
    assert pooled_inputs(pool(f"{MAX} --skip-existing b -o out")) == ["b/x.npy"]


@pytest.mark.parametrize(
    ("flags", "unrelated"),
    [
        ("", "y.npy"),
        ("--indices", "y.indices.npy"),
        ("--stack", "y.npy"),
        ("--stack", "y.names.txt"),
    ],
)
def test_skip_existing_guards_one_output_file_as_it_does_a_folder(pool, flags, unrelated):
    put("x.npy", unrelated)
    line = f"{MAX} {flags} --skip-existing x.npy -o y.npy"
    assert_refused(pool, line, f"{unrelated} exists, and adaptpool did not write it")
    assert [bool(pool(f"{line} {more}").stdout) for more in ("--overwrite", "")] == [True, False]
    assert_same(np.load("y.npy").reshape(2, 3, 3), max_pool(X, 3, 3))


@pytest.mark.parametrize("flags", ["", "--stack"])
def test_skip_existing_removes_the_old_parts_of_one_output_file(pool, flags):
    put("x.npy")
    pool(f"{MAX} {flags} --indices --skip-existing x.npy -o y.npy")
    done = pool(f"--op min2d --size 3 {flags} --skip-existing x.npy -o y.npy")
    assert "removed" in done.stderr
    assert "y.indices.npy" not in os.listdir()


def test_counts_beside_their_output_are_not_pooled_again(pool):
    put("in/x.npy", "out/genes.counts.npy")
    np.savez("in/z.npz", t=X)
    pool(f"{MAX} --return-counts in -o out")
    pool("--op max2d --size 1 out -o again")
    assert files_in("again") == ["genes.counts.npy", "x.npy", "z.npz"]
    with np.load("again/z.npz") as again:
        assert (again["t"].shape, again["t.counts"].shape) == ((2, 1, 1), (2, 3, 3))


def test_runs_that_share_an_output_folder_keep_each_others_lines(pool):
    for shard in "abcd":
        put(*(f"{shard}/{shard}{i}.npy" for i in range(100)))
    for size in (1, 2, 4, 3):
        lines = [f"--op max2d --size {size} --no-sync {shard} -o out" for shard in "abcd"]
        runs = [subprocess.Popen(pool.argv(line), stdout=subprocess.DEVNULL) for line in lines]
        assert [run.wait() for run in runs] == [0] * 4
    assert "400 skipped" in pool(f"{MAX} --skip-existing a b c d -o out").stderr


def test_the_record_does_not_grow_with_the_number_of_runs(pool):
    put("in/x.npy", "in/two\tlines\n.npy")
    for size in range(1, 9):
        pool(f"--op max2d --size {size} in -o out")
    assert Path("out", RECORD).read_text().count("v1\t") <= 6
    assert "2 skipped" in pool("--op max2d --size 8 --skip-existing in -o out").stderr


def test_a_record_of_version_1_is_understood(pool):
    put("in/x.npy")
    os.mkdir("out")
    Path("out/x.3.indices.npy").touch()
    # XXH3-128 of no bytes.
    line = f"v1\t99aa06d3014798d86001c324468d497f\t{'0' * 32}\t../in/x.npy\tx.npy\t.3.indices"
    Path("out", RECORD).write_text(line)
    pool(f"{MAX} in -o out")
    assert files_in("out") == ["x.npy"]


def test_damage_to_a_record_spoils_only_its_own_lines(pool):
    put("in/x.npy")
    pool(f"{MAX} in -o out")
    record = Path("out", RECORD)
    lines = record.read_bytes()
    record.write_bytes(np.random.default_rng(0).bytes(9999) + bytes(10**6) + lines + lines[:50])
    put("in/y.npy")
    assert pooled_inputs(pool(f"{MAX} --skip-existing in -o out")) == ["in/y.npy"]
    assert pooled_inputs(pool(f"{MAX} --skip-existing in -o out")) == []
    record.write_text(record.read_text().replace("v1\t", "v2\t"))
    assert_refused(pool, f"{MAX} in -o out")


def test_a_made_up_line_reaches_no_other_file(pool):
    put("in/x.npy", "out/x.1.npy")
    pool(f"{MAX} in -o out")
    record = Path("out", RECORD)
    line = record.read_text()
    os.mkdir("out/x.0")
    for victim in ("victim.npy", "out/x.labels.npy"):
        shutil.copy("out/x.npy", victim)
    record.write_text("".join(line + end for end in ("", ".1", ".labels", ".0/../../victim")))
    before = files_in(".")
    pool("--op max2d --size 2 --overwrite in -o out")
    assert files_in(".") == before


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_record_that_is_a_link_is_not_written_through(pool, link):
    put("in/x.npy", "victim.npy", "out/other.npy")
    before = Path("victim.npy").read_bytes()
    link(os.path.abspath("victim.npy"), f"out/{RECORD}")
    pool(f"{MAX} in -o out")
    assert Path("victim.npy").read_bytes() == before
    assert "1 skipped" in pool(f"{MAX} --skip-existing in -o out").stderr


needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


@needs_root
def test_a_record_of_another_owner_proves_nothing(pool):
    put("in/x.npy")
    pool(f"{MAX} in -o out")
    os.chown(f"out/{RECORD}", 12345, -1)
    assert_refused(pool, f"{MAX} in -o out")


def mode_of(path):
    return os.stat(path).st_mode & 0o777


@pytest.mark.parametrize(
    ("given", "expected"), [(0o600, 0o600), (0o640, 0o640), (0o400, 0o600), (0o777, 0o644)], ids=oct
)
@pytest.mark.parametrize("replaced", [False, True])
def test_an_output_is_no_more_readable_than_its_input(pool, given, expected, replaced):
    put("x.npy")
    if replaced:
        pool(f"{MAX} --indices x.npy -o out/", umask=0o022)
    os.chmod("x.npy", given)
    pool(f"{MAX} --indices x.npy -o out/", umask=0o022)
    assert mode_of("out/x.npy") == mode_of("out/x.indices.npy") == expected
    assert mode_of(f"out/{RECORD}") & ~expected == 0


@pytest.mark.parametrize(("flag", "content"), [("lengths", [8, 3]), ("mask", np.ones((8, 9), int))])
def test_a_private_side_input_makes_the_output_private(pool, flag, content):
    put("x.npy")
    np.save("n.npy", content)
    os.chmod("n.npy", 0o600)
    pool(f"{MAX} --{flag} n.npy x.npy -o y.npy", umask=0o022)
    assert mode_of("y.npy") == 0o600


@needs_root
def test_one_groups_input_gives_another_group_nothing(pool):
    put("x.npy")
    os.chown("x.npy", -1, 12345)
    os.chmod("x.npy", 0o640)
    pool(f"{MAX} x.npy -o y.npy", umask=0o022)
    assert mode_of("y.npy") == 0o600


def test_zip_members_unpack_as_private_files(pool):
    np.savez("x.npz", x=X, label=1)
    pool(f"{MAX} x.npz -o y.npz")
    with zipfile.ZipFile("y.npz") as output:
        assert [info.external_attr >> 16 & 0o777 for info in output.infolist()] == [0o600] * 2
