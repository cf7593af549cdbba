"""Each way to install the Python package, outside the checkout."""

import os
import subprocess
import sys

import pytest

from tests.package.debian_root import apt_install, as_nobody, assert_runs_the_readmes_example
from tests.support.processes import run
from tests.support.server_process import BUILD_DIR, ROOT

CLIENT_ALONE = """
import sys, adaptpool
print(adaptpool.Client(sys.argv[1]).adaptive_max_pool1d([1, 5, 2, 4, 3], 3))
try:
    adaptpool.adaptive_max_pool1d([1], 1)
except ImportError as error:
    print(error)
"""


@pytest.mark.parametrize(
    "source",
    [ROOT / "client/python", f"git+{ROOT.as_uri()}#subdirectory=client/python"],
    ids=["folder", "git"],
)
def test_the_client_alone_says_how_to_get_the_engine(server, tmp_path, source):
    run(sys.executable, "-m", "venv", tmp_path)
    python = tmp_path / "bin/python"
    run(python, "-m", "pip", "install", "--no-compile", source)
    result, advice = run(python, "-I", "-c", CLIENT_ALONE, server.address).splitlines()
    assert result == "[5 5 4]"
    assert "pip install ." in advice


def test_the_wheel_replaces_the_client_alone_on_a_later_python(tmp_path):
    run(sys.executable, ROOT / "scripts/lib/conda.py", "--prefix", tmp_path, "python=3.14", "pip")
    python = [tmp_path / "bin/python", "-I"]
    (wheel,) = (BUILD_DIR / "package").glob("adaptpool-*-cp312-abi3-manylinux*.whl")
    assert wheel.stat().st_size < 15e6
    for source in (ROOT / "client/python", wheel):
        run(*python, "-m", "pip", "install", "--no-compile", source)
    assert_runs_the_readmes_example(*python)


def test_the_wheel_for_debians_python_runs_with_no_compiler_and_none_of_the_libraries(root):
    wheel = next((BUILD_DIR / "package").glob("adaptpool-*-cp311-manylinux*.whl"), None)
    if not wheel:
        pytest.skip("Debian 12 has Python 3.11, and this machine another")
    apt_install(root, "python3")
    installed = run("chroot", root, "dpkg-query", "--show")
    assert not [name for name in ("g++", "libabsl", "libhwy") if name in installed]

    target = ["--target", root / "usr/lib/python3/dist-packages", "--python-version=3.11"]
    run(sys.executable, "-m", "pip", "install", *target, "--only-binary=:all:", wheel)
    assert_runs_the_readmes_example(*as_nobody(root), "/usr/bin/python3", "-I")


def test_with_no_network_the_build_says_what_to_install(tmp_path):
    hidden = "-Ccmake.define.CMAKE_DISABLE_FIND_PACKAGE_hwy=ON"
    build = [
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--no-build-isolation",
        hidden,
        ROOT,
    ]
    uncached = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    done = subprocess.run(
        ["unshare", "--net", *build], cwd=tmp_path, env=uncached, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "Abseil, Highway 1.3 or later" in done.stderr
