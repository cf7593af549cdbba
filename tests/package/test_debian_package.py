"""The .deb, installed into a minimal Debian 12 that has nothing of the build's."""

import shutil

from tests.package.debian_root import as_nobody
from tests.support.observe import wait_until
from tests.support.processes import run, running
from tests.support.sample import POOL_MAX, SAMPLE, assert_holds_sample_max
from tests.support.server_process import BUILD_DIR


def test_the_package_installs_and_pools_the_sample_through_its_own_server(root):
    (package,) = (BUILD_DIR / "package").glob("adaptpool_*.deb")
    for file in (package, *SAMPLE):
        shutil.copy(file, root / "tmp")
    run("chroot", root, "dpkg", "--install", f"/tmp/{package.name}")

    user = as_nobody(root)
    with running(*user, "/usr/bin/adaptpool-server", "--listen", "unix:/tmp/socket"):
        wait_until((root / "tmp/socket").exists)
        inputs = [f"/tmp/{path.name}" for path in SAMPLE]
        remote = ["--server", "unix:/tmp/socket"]
        run(*user, "/usr/bin/adaptpool", *POOL_MAX, *remote, *inputs, "-o", "/tmp/pooled")

    assert_holds_sample_max(root / "tmp/pooled")
    assert (root / "usr/share/adaptpool/proto/adaptpool/v1/pooling.proto").exists()
    assert not (root / "usr/include/adaptpool").exists()
