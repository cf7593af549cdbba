"""--source and --metadata. Most of what a batch does is tested through `pool_anywhere`."""

import os
import re
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from tests.client.cli.folders import contents, put
from tests.client.cli.reference import random
from tests.support.observe import WITH_METRICS, scrape, wait_until, wait_until_idle

MAX = "--op max2d --size 3 --indices"
LARGE = random(4, 300, 300)


@pytest.fixture
def serve(start_server):
    """Gives a server with the source in=in, and the command's flags for it."""
    os.mkdir("in")

    def serve(*flags, folder="in"):
        server = start_server("--source", f"in={folder}", *WITH_METRICS, *flags)
        return server, ("--server", server.address, "--source", "in=in")

    return serve


def received_bytes(server):
    wait_until_idle(server)
    return sum(v for series, v in scrape(server).items() if "received_bytes_total" in series)


def test_only_names_travel_and_the_outputs_are_the_local_runs(pool, serve):
    server, remote = serve("--max-message-size", "64KiB")
    put(*(f"in/{i % 3}/{i}.npy" for i in range(20)), array=LARGE)
    np.savez("in/a.npz", x=LARGE, y=LARGE + 1, label=3)
    Path("in/absolute.npy").symlink_to(Path("in/0/0.npy").absolute())
    Path("linked").symlink_to("in")

    pool(f"{MAX} in -o local")
    pool(f"{MAX} linked -o remote", *remote)

    assert contents("remote") == contents("local")
    assert received_bytes(server) < 23 * 1024


def test_what_the_server_cannot_read_is_sent_whole(pool, serve):
    _, remote = serve("--memory-budget", "2MiB")
    put("outside.npy", os.fsdecode(b"in/not-utf8-\xff.npy"))
    put("in/fortran.npy", array=np.asfortranarray(LARGE))
    put("in/opaque.npy", array=LARGE.astype(ml_dtypes.bfloat16))
    Path("in/leaves.npy").symlink_to("../outside.npy")
    for spec in (MAX, "--op max2d --size 200 --indices"):  # Outputs above the budget go in parts.
        pool(f"{spec} --dtype bfloat16 --overwrite in -o local")
        pool(f"{spec} --dtype bfloat16 --overwrite in -o remote", *remote)
        assert contents("remote") == contents("local")
    assert "no input lies in a folder" in pool(f"{MAX} outside.npy -o y.npy", *remote).stderr


def test_an_archive_of_thousands_of_members_is_sent_whole_unless_few_are_picked(pool, serve):
    server, remote = serve()
    np.savez("in/a.npz", large=LARGE, **{f"m{i}": LARGE[:1, :3, :3] for i in range(2100)})
    pool(f"{MAX} --tensor large in -o picked", *remote)
    assert received_bytes(server) < 1024

    pool(f"{MAX} in -o local")
    assert "sent whole" in pool(f"{MAX} in -o remote", *remote).stderr
    assert contents("remote") == contents("local")
    assert received_bytes(server) > LARGE.nbytes


def test_a_file_that_the_server_lacks_or_has_otherwise_fails_alone_and_resumes(pool, serve):
    put("copy/same.npy", "copy/stale.npy")
    _, remote = serve(folder="copy")
    shutil.copytree("copy", "in", dirs_exist_ok=True)
    os.utime("copy/stale.npy", (0, 0))
    put("in/new.npy")

    errors = pool(f"{MAX} in -o remote", *remote, status=1).stderr

    assert re.search(r"in/new.npy: .*no such regular file", errors)
    assert re.search(r"in/stale.npy: .*the server's copy differs", errors)
    assert sorted(contents("remote")) == ["same.indices.npy", "same.npy"]
    shutil.copytree("in", "copy", dirs_exist_ok=True)
    assert "same.npy" not in pool(f"{MAX} --skip-existing in -o remote", *remote).stdout
    pool(f"{MAX} in -o local")
    assert contents("remote") == contents("local")


def test_a_copy_that_only_its_shape_tells_apart_is_refused(pool, serve):
    put("copy/x.npy", array=random(4, 6, 5))
    _, remote = serve(folder="copy")
    put("in/x.npy", array=random(6, 4, 5))
    shutil.copystat("copy/x.npy", "in/x.npy")
    assert "another dtype or shape" in pool.refusal(f"{MAX} in/x.npy -o y.npy", *remote)


def test_wrong_flags_are_refused_before_any_work(adaptpool, pool, serve):
    server, _ = serve()
    put("in/x.npy")
    assert "sources: in\n" in adaptpool("info --server", server.address).stdout
    remote = f"{MAX} in/x.npy -o y.npy --server {server.address}"
    assert "no source named other; it has in" in pool.refusal(f"{remote} --source other=in")
    assert "NAME=DIR" in pool.refusal(f"{remote} --source in", status=2)
    assert "need --server" in pool.refusal(f"{MAX} in -o out --source in=in", status=2)
    for metadata in ("secret", "a b=secret", "token=secret\n", "token=@missing", "grpc-status=5"):
        assert "secret" not in pool.refusal(remote, "--metadata", metadata, status=2)


def test_metadata_reaches_the_server_from_a_flag_or_a_file(pool, serve):
    server, remote = serve("--log-level", "debug")
    put("in/x.npy")
    Path("header").write_text(f"00-{'b' * 32}-{'1' * 16}-01\n")
    pool(f"{MAX} in/x.npy -o y.npy --metadata TraceParent=00-{'a' * 32}-{'1' * 16}-01", *remote)
    pool(f"{MAX} in/x.npy -o y.npy --metadata traceparent=@header", *remote)
    wait_until(lambda: re.search(r"PoolStream.*a{32}", server.log()))
    wait_until(lambda: re.search(r"PoolStream.*b{32}", server.log()))
