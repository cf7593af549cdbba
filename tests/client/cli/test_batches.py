"""Folders and several inputs: what is read, where it lands, and what the user is told."""

import contextlib
import os
import pty
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.client.cli.folders import X, contents, files_in, put
from tests.client.cli.reference import assert_same, max_pool, random, saved

MAX = "--op max2d --size 3"


def test_a_folder_of_mixed_files_keeps_its_layout(pool_anywhere):
    shapes = {f"d{i % 3}/{i}.npy": (4, 5 + i % 7, 6 + i % 5) for i in range(150)}
    shapes |= {"large.npy": (4, 400, 500), "a b/Ünï 特徴.NPY": (1, 4, 4), "-x.npy": (1, 5, 5)}
    arrays = {name: random(*shape, seed=i) for i, (name, shape) in enumerate(shapes.items())}
    for name, array in arrays.items():
        put(f"in/{name}", array=array)
    np.savez("in/z.npz", x=X)
    save_file({"x": X}, "in/s.SafeTensors")
    others = ["notes.txt", ".hidden.npy", "._0.npy", "old.indices.npy", ".git/x.npy", "model.pt"]
    put(*(f"in/{name}" for name in others))

    done = pool_anywhere(f"{MAX} in/ -o out")
    assert files_in("out") == sorted([*arrays, "z.npz", "s.SafeTensors"])
    for name, array in arrays.items():
        assert_same(np.load(f"out/{name}"), max_pool(array, 3, 3))
    assert_same(load_file("out/s.SafeTensors")["x"], max_pool(X, 3, 3))
    assert len(done.stdout.splitlines()) == 155
    assert re.fullmatch(r"adaptpool: pooled 155 files .*; 6 other files passed over\n", done.stderr)


def test_several_inputs_land_in_one_folder(pool):
    put("a/x.npy", "a/sub/y.npy", "b/z.npy")
    pool(f"{MAX} --indices a b/z.npy ./b/z.npy -o out")
    stems = ["sub/y", "x", "z"]
    assert files_in("out") == [f"{s}{kind}.npy" for s in stems for kind in (".indices", "")]


def test_file_names_stay_text(pool_anywhere):
    names = ["\x1b]0;title\x07.npy", "two\nlines.npy", os.fsdecode(b"latin\xe9.npy")]
    put(*(f"in/{name}" for name in names))
    Path("in/bad\x1b[2J.npy").touch()
    done = pool_anywhere(f"{MAX} in -o out", status=1)
    assert files_in("out") == sorted(names)
    assert len(done.stdout.splitlines()) == 3
    assert r"in/latin\xe9.npy" in done.stdout
    assert all(line.isprintable() for line in (done.stdout + done.stderr).split("\n"))


def test_bad_files_fail_alone(pool_anywhere):
    put("in/a.npy", "in/z.npy")
    put("in/flat.npy", array=np.arange(5))
    Path("in/cut.npy").write_bytes(Path("in/a.npy").read_bytes()[:-1])
    os.symlink("nowhere", "in/broken.npy")
    done = pool_anywhere(f"{MAX} in absent.npy -o out", status=1)
    assert files_in("out") == ["a.npy", "z.npy"]
    *failures, summary = done.stderr.splitlines()
    named = sorted(line.split(": ")[1] for line in failures)
    assert named == ["absent.npy", "in/broken.npy", "in/cut.npy", "in/flat.npy"]
    assert "pooled 2 files" in summary
    assert "4 failed" in summary


def test_a_file_above_the_servers_limit_fails_alone(pool, start_server):
    server = start_server("--max-work", 1000)
    put(*(f"in/{i}.npy" for i in range(20)))
    put("in/large.npy", array=random(2, 80, 90))
    done = pool(f"{MAX} --server {server.address} in -o out", status=1)
    assert len(files_in("out")) == 20
    assert re.search(r"in/large.npy: .*--max-work", done.stderr)


def test_a_folder_without_tensor_files_is_an_error(pool):
    put("in/model.pt")
    assert "holds no .npy" in pool.refusal(f"{MAX} in -o out")


def test_links_are_followed_but_not_in_circles(pool):
    put("top/in/x.npy", "elsewhere/y.npy", "top/sibling.npy")
    os.symlink("../../elsewhere", "top/in/linked")
    os.symlink("x.npy", "top/in/alias.npy")
    for name, target in {"self": ".", "up": "..", "knot": "knot"}.items():
        os.symlink(target, f"top/in/{name}")
    done = pool(f"{MAX} top/in -o out")
    assert files_in("out") == ["alias.npy", "linked/y.npy", "x.npy"]
    assert "3 other files passed over" in done.stderr


def test_an_output_folder_inside_the_input_is_not_read_back(pool):
    put("in/x.npy")
    first, second = (pool(f"{MAX} in -o ./in/../in/pooled").stderr for _ in range(2))
    assert "not read" not in first
    assert re.search("in/pooled: not read", second)
    assert files_in("in") == ["pooled/x.npy", "x.npy"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a/x.npy -o a/x.npy", "would overwrite the input"),
        ("a/x.npy -o b/../a", "would overwrite the input"),
        ("a/x.npy -o link.npy", "would overwrite the input"),
        ("a -o alias", "would overwrite the input"),
        ("a/x.npy --lengths b/x.npy -o b/x.npy", "would overwrite the input"),
        ("--indices c/x.indices.npy -o c/x.npy", "would overwrite the input"),
        ("a b -o out", "a/x.npy and b/x.npy would both"),
        ("a/x.npy b/x.npy -o out", "a/x.npy and b/x.npy would both"),
        ("--indices a/x.npy c/x.indices.npy -o out", "would both"),
        ("a -o b/x.npy", "is a file"),
        ("a/x.npy -o pipe", "not a regular file"),
    ],
)
def test_an_output_that_would_destroy_something_is_refused_first(pool, arguments, cause):
    paths = ["a/first.npy", "a/x.npy", "b/x.npy", "c/x.indices.npy"]
    put(*paths)
    os.symlink("a/x.npy", "link.npy")
    os.symlink("a", "alias")
    os.mkfifo("pipe")
    assert cause in pool.refusal(f"{MAX} {arguments}", status=2)
    for path in paths:
        assert_same(np.load(path), X)


def test_two_outputs_that_meet_through_a_link_are_refused(pool):
    put("in/a/x.npy", "in/b/x.npy")
    os.makedirs("out/a")
    os.symlink("a", "out/b")
    assert "would both" in pool.refusal(f"{MAX} in -o out", status=2)


def test_an_output_replaces_a_link_and_not_its_target(pool):
    put("x.npy", "shared.npy")
    os.symlink("shared.npy", "y.npy")
    pool(f"{MAX} x.npy -o y.npy")
    assert_same(np.load("y.npy"), max_pool(X, 3, 3))
    assert_same(np.load("shared.npy"), X)


@pytest.mark.parametrize("descriptor", [1, 2])
def test_an_output_that_is_stdout_or_stderr_is_refused(pool, descriptor):
    put("x.npy")
    os.symlink(f"/proc/self/fd/{descriptor}", "stream")
    redirect = ["sh", "-c", f'exec "$@" {descriptor}>redirected', "sh"]
    done = pool(f"{MAX} x.npy -o stream", under=redirect, status=2)
    assert "stdout or stderr" in done.stderr + Path("redirected").read_text()
    assert os.path.islink("stream")


@pytest.mark.parametrize("mode", [0o600, 0o664], ids=oct)
@pytest.mark.parametrize("flags", ["", "--indices"])
def test_a_replaced_output_keeps_its_permissions(pool, flags, mode):
    put("x.npy")
    pool(f"--op max2d --size 1 {flags} x.npy -o out/", umask=0o022)
    outputs = list(Path("out").glob("*.npy"))
    for path in outputs:
        assert path.stat().st_mode & 0o777 == 0o644
        path.chmod(mode)
    pool(f"{MAX} {flags} x.npy -o out/", umask=0o022)
    assert {path.stat().st_mode & 0o777 for path in outputs} == {mode}
    assert_same(np.load("out/x.npy"), max_pool(X, 3, 3))


@pytest.mark.parametrize("name", ["[2024]", "[a,b]", "[]", "[[aa]]"])
def test_names_in_brackets_are_taken_literally(pool, name):
    put(f"{name}/right.npy", *(f"{other}/wrong.npy" for other in ("2024", "a", "b", "[a]")))
    pool(MAX, name, "-o", "[out]")
    assert files_in("[out]") == ["right.npy"]
    np.savez("x.npz", **{name: X, "a": X})
    for flags in (["--tensor", name], [f"--tensor={name}"]):
        pool(f"{MAX} x.npz -o y.npz", *flags)
        with np.load("y.npz") as output:
            assert_same(output[name], max_pool(X, 3, 3))
            assert_same(output["a"], X)
    assert "--frobnicate" in pool.refusal(f"{MAX} -o out", name, "--frobnicate", status=2)


def test_a_terminal_gets_a_progress_bar_and_each_note_once(pool):
    os.mkdir("in")
    for i in range(30):
        np.savez(f"in/{i}.npz", x=X, label=i)
    ours, theirs = pty.openpty()
    with subprocess.Popen(pool.argv(f"{MAX} in -o out"), stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # How a terminal says that its writer has gone.
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert re.search(rb"\r\[[#-]+\] +\d+%  \d+/30 files  [\d.]+ \w+/s  \S+ left", shown)
    assert shown.count(b"copied, not pooled") == 1
    assert b"->" not in shown
    assert re.search(rb"adaptpool: pooled 30 files [^\r]*\r\n$", shown)


def test_a_closed_stdout_does_not_end_the_batch(pool):
    put("in/a.npy", "in/b.npy", "in/c.npy")
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run(pool.argv(f"{MAX} in -o out"), stdout=writer, check=True)
    os.close(writer)
    assert len(files_in("out")) == 3


def test_messages_never_end_up_in_an_output(pool):
    put(*(f"in/{i}.npy" for i in range(40)))
    pool(f"{MAX} in -o out", under=["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"])
    assert list(contents("out").values()) == 40 * [saved(np.save, max_pool(X, 3, 3))]


def test_an_output_folder_that_cannot_be_made_is_one_line(pool):
    put("in/a.npy", "in/b.npy", "file")
    assert "cannot write to file/out: Not a directory" in pool.refusal(f"{MAX} in -o file/out")
