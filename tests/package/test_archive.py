"""The archive, unpacked in a minimal Debian 12 that has nothing of the build's."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest

from tests.package.debian_root import as_nobody
from tests.support.observe import wait_until
from tests.support.processes import run, running
from tests.support.sample import POOL_MAX, SAMPLE, assert_holds_sample_max
from tests.support.server_process import BUILD_DIR, ROOT


@pytest.fixture(scope="module")
def archive():
    (path,) = (BUILD_DIR / "package").glob("adaptpool-*.tar.gz")
    return path


def test_it_serves_and_pools_from_any_folder_and_through_a_link(root, archive):
    run("tar", "--extract", "--file", archive, "--directory", root / "tmp")
    (root / "tmp" / archive.name.removesuffix(".tar.gz")).rename(root / "srv/any folder")
    (root / "usr/local/bin/adaptpool").symlink_to("/srv/any folder/bin/adaptpool")
    for file in SAMPLE:
        shutil.copy(file, root / "tmp")
    inputs = [f"/tmp/{path.name}" for path in SAMPLE]

    user = as_nobody(root)
    pool = [*user, "/usr/local/bin/adaptpool", *POOL_MAX, *inputs]
    with running(*user, "/srv/any folder/bin/adaptpool-server", "--listen=unix:/tmp/socket"):
        wait_until((root / "tmp/socket").exists)
        run(*pool, "--server=unix:/tmp/socket", "-o", "/tmp/remote")
    run(*pool, "-o", "/tmp/local")

    assert_holds_sample_max(root / "tmp/remote")
    assert_holds_sample_max(root / "tmp/local")


def test_only_glibc_comes_from_outside_and_each_library_has_its_licence(archive, tmp_path):
    run("tar", "--extract", "--file", archive, "--directory", tmp_path, "--strip-components=1")
    lines = map(str.split, run("ldd", *(tmp_path / "bin").iterdir()).splitlines())
    loaded = {Path(words[2]).resolve() for words in lines if "=>" in words}
    own = set((tmp_path / "lib").iterdir())
    glibc = {Path(file).resolve() for file in run("dpkg", "--listfiles", "libc6").splitlines()}
    assert loaded - glibc == own

    owners = {}
    for record in Path(os.environ["CONDA_ENVIRONMENT"], "conda-meta").glob("*.json"):
        owners |= dict.fromkeys(json.loads(record.read_text())["files"], record.stem)
    pinned = (ROOT / "deploy/libraries/x86_64.yml").read_text().replace("=", "-").split()
    for package in {owners[f"lib/{library.name}"] for library in own}:
        assert any(path.is_file() for path in (tmp_path / "licenses" / package).rglob("*"))
        assert package in pinned


def test_it_records_no_owner_time_or_order_of_the_machine_that_made_it(archive):
    with tarfile.open(archive) as opened:
        members = opened.getmembers()
    assert {(member.uid, member.uname, member.mtime) for member in members} == {(0, "", 946684800)}
    paths = [Path(member.name) for member in members]
    assert paths == sorted(paths)
