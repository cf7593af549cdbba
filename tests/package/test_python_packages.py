"""Each way to install the Python package, outside the checkout."""

import subprocess
import sys

import pytest

from tests.client.languages.manuals import (
    assert_prints_what_the_page_shows,
    blocks,
    write_example,
)
from tests.support.processes import run
from tests.support.server_process import BUILD_DIR, ROOT

pytestmark = pytest.mark.timeout(1800)

# The lower bounds of pyproject.toml. They have no wheels past Python 3.11.
OLDEST = ["grpcio==1.51.*", "numpy==1.23.*", "protobuf==4.21.*"]

CLIENT_ALONE = """
import sys, adaptpool
print(adaptpool.Client(sys.argv[1]).adaptive_max_pool1d([1, 5, 2, 4, 3], 3))
try:
    adaptpool.adaptive_max_pool1d([1], 1)
except ImportError as error:
    print(error)
"""


def install(folder, *requirements):
    """Returns the Python of a new environment."""
    run(sys.executable, "-m", "venv", folder / "venv")
    python = folder / "venv/bin/python"
    run(python, "-m", "pip", "install", "--no-compile", *requirements)
    return python


def test_with_the_engine_from_a_git_url_and_the_oldest_dependencies(server, tmp_path):
    oldest = OLDEST if sys.version_info < (3, 12) else []
    python = install(tmp_path, f"git+{ROOT.as_uri()}", *oldest)
    example = write_example("python.md", "python", server, tmp_path / "example.py")
    assert_prints_what_the_page_shows("python.md", server, python, "-I", example)


@pytest.mark.parametrize(
    "source",
    [ROOT / "client/python", f"git+{ROOT.as_uri()}#subdirectory=client/python"],
    ids=["folder", "git"],
)
def test_the_client_alone_says_how_to_get_the_engine(server, tmp_path, source):
    python = install(tmp_path, source)
    result, advice = run(python, "-I", "-c", CLIENT_ALONE, server.address).splitlines()
    assert result == "[5 5 4]"
    assert "pip install ." in advice


def test_a_missing_library_gives_the_line_that_installs_it(tmp_path):
    hidden = "-Ccmake.define.CMAKE_DISABLE_FIND_PACKAGE_hwy=ON"
    command = [sys.executable, "-m", "pip", "wheel", "--no-build-isolation", hidden, ROOT]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "Run: sudo apt-get install g++ libabsl-dev libhwy-dev libtbb-dev" in done.stderr


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="Debian 12 has Python 3.11")
def test_the_packaged_wheel_runs_with_no_compiler_and_none_of_the_libraries(root):
    run("chroot", root, "apt-get", "update")
    run("chroot", root, "apt-get", "install", "-y", "--no-install-recommends", "python3")
    installed = run("chroot", root, "dpkg-query", "--show")
    assert not [name for name in ("g++", "libabsl", "libhwy", "libtbb") if name in installed]

    (wheel,) = (BUILD_DIR / "package").glob("adaptpool-*manylinux*.whl")
    site = root / "usr/lib/python3/dist-packages"
    run(sys.executable, "-m", "pip", "install", "--target", site, wheel)
    example = blocks("../README.md", "python")[0]
    printed = run("chroot", root, "/usr/bin/python3", "-I", "-c", example)
    assert printed.split() == example.rpartition("#")[2].split()
