"""The order in which outputs reach the disk, seen and interrupted with strace."""

import itertools
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.client.cli.folders import RECORD, contents, files_in, put

MAX = "--op max2d --size 3 --indices --threads 1"


def strace(*options):
    return ["strace", "--follow-forks", "--decode-fds=path", "--output=trace", *options]


def disk_calls(pool, line):
    pool(line, under=strace("--trace=/sync|^link|^unlink|^rename"))
    return re.findall(r"^\d+ +(\w+)\((.*)", Path("trace").read_text(), re.M)


@pytest.mark.parametrize("replacing", [False, True])
def test_a_file_is_durable_and_recorded_before_it_gets_its_name(pool, replacing):
    put(*(f"in/{i}.npy" for i in range(40)))
    if replacing:
        pool(f"{MAX} --size 1 --size 2 in -o out")
    synced, recorded, named, last_sync = set(), set(), 0, ""
    for call, arguments in disk_calls(pool, f"{MAX} --size 2 --size 1 in -o out"):
        assert replacing or not call.startswith("unlink")
        if call == "fsync":
            last_sync = arguments
            if RECORD in arguments:
                recorded, synced = synced, set()
            else:
                synced.add(arguments.split("<")[0])
        elif call == "linkat":
            recorded.remove(re.search(r"/proc/self/fd/(\d+)", arguments)[1])
            named += 1
    assert named == 240
    assert f"<{os.path.abspath('out')}>" in last_sync


def test_no_sync_never_waits_for_the_disk(pool):
    put("in/x.npy")
    assert {call for call, _ in disk_calls(pool, f"{MAX} --no-sync in -o out")} == {"linkat"}


def test_a_file_that_cannot_be_synced_leaves_the_old_output(pool):
    put("in/x.npy")
    pool("--op min2d --size 2 in -o out")
    before = contents("out")
    done = pool(f"{MAX} in -o out", under=strace("--inject=fsync:error=EIO"), status=1)
    assert "Input/output error" in done.stderr
    assert contents("out") == before


def assert_from_one_run(folder, old, new):
    named = {name: content for name, content in contents(folder).items() if name[0] != "."}
    assert named.items() <= old.items() or named.items() <= new.items(), sorted(named)


@pytest.mark.parametrize("flags", ["", "--stack"])
@pytest.mark.parametrize("call", ["/^rename", "/^unlink"])
def test_a_kill_never_leaves_a_new_file_beside_an_old_one(pool, call, flags):
    put("x.npy")
    line = f"{flags} --size 1 --indices --threads 1 --no-sync x.npy -o"
    pool(f"--op min2d --size 2 {line} old/y.npy")
    pool(f"--op max2d --size 3 {line} new/y.npy")
    old, new = contents("old"), contents("new")
    for step in itertools.count(1):
        shutil.copytree("old", "out")
        kill = strace(f"--inject={call}:signal=KILL:when={step}")
        done = subprocess.run([*kill, *pool.argv(f"--op max2d --size 3 {line} out/y.npy")])
        assert_from_one_run("out", old, new)
        if done.returncode == 0:
            break
        shutil.rmtree("out")
    assert step > 2
    assert contents("out") == new


# NFS has no O_TMPFILE, and the command does without it when it finds no /proc.
NO_PROC = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
NO_PROC += ['mount -t tmpfs none /proc && exec "$@"', "sh"]


@pytest.mark.parametrize("under", [[], NO_PROC], ids=["unnamed", "temporary names"])
@pytest.mark.parametrize("call", ["pwrite64", "fsync", "/^rename", "/^unlink"])
def test_a_kill_at_any_step_of_a_replacement_resumes(pool, call, under):
    if subprocess.run([*under, "true"]).returncode != 0:
        pytest.skip("this machine allows no mount namespaces")
    put("in/x.npy")
    line = f"{MAX} --size 2 --skip-existing in -o"
    pool(line, "clean")
    pool("--op min2d --size 1 --size 4 --size 5 --indices in -o old")
    old, new = contents("old"), contents("clean")
    for step in itertools.count(1):
        shutil.copytree("old", "out")
        kill = strace(f"--inject={call}:signal=KILL:when={step}")
        status = subprocess.run([*kill, *under, *pool.argv(line, "out")]).returncode
        assert_from_one_run("out", old, new)
        pool(line, "out")
        assert contents("out") == new
        if status == 0:
            break
        shutil.rmtree("out")
    assert step > 2
    assert len(files_in("out")) == 4
