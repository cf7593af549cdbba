"""A user with no privileges starts from a minimal Debian 12 that has only Python and pip."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.package.debian_root import apt_install, as_nobody, assert_runs_the_readmes_example
from tests.support.processes import run
from tests.support.sample import assert_holds_sample_max
from tests.support.server_process import ROOT

pytestmark = pytest.mark.timeout(3600)

HOME = Path.home()
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


def inside(root, path):
    return root / Path(path).relative_to("/")


@pytest.fixture
def user(root):
    """The prefix of a command that the user runs in a clone.

    The clone and the home have the paths that they have here, so that a copy of ccache's objects
    spares the test most of a build. CXXFLAGS can do the same for pip's.
    """
    apt_install(root, "python3-pip")
    shutil.copy(CERTIFICATES, inside(root, CERTIFICATES))
    run("git", "clone", "--no-hardlinks", ROOT, inside(root, ROOT))
    for folder in (HOME / ".cache/ccache", HOME / ".config/ccache"):
        if folder.exists():
            shutil.copytree(folder, inside(root, folder))
    run("chroot", root, "chown", "--recursive", "nobody:nogroup", HOME, ROOT)

    variables = [f"HOME={HOME}", "PATH=/usr/bin:/bin", "LANG=C.UTF-8", "CI=true"]
    variables += [f"{name}={CERTIFICATES}" for name in ("PIP_CERT", "NODE_EXTRA_CA_CERTS")]
    variables += [f"{name}={os.environ[name]}" for name in ["CXXFLAGS"] if name in os.environ]
    prefix = [*as_nobody(root), "/usr/bin/env", "-i", f"--chdir={ROOT}", *variables]

    tools = "for tool in c++ cc cmake curl git sudo; do command -v $tool; done; true"
    assert run(*prefix, "sh", "-c", tools) == ""
    return prefix


def test_the_demo_and_the_tests_set_up_all_that_they_need(root, user):
    run(*user, "./run", "demo")
    assert_holds_sample_max(inside(root, ROOT) / "build/demo")
    run(*user, "./run", "test")


def test_pip_asks_for_a_compiler_and_needs_nothing_else(root, user):
    install = [*user, "python3", "-m", "pip", "install", "--user", "--break-system-packages"]
    refused = subprocess.run([*install, "."], capture_output=True, text=True)
    assert refused.returncode == 1
    assert "apt-get install g++" in refused.stderr

    # pip itself needs git to read the URL.
    apt_install(root, "g++", "git")
    run(*install, f"git+{ROOT.as_uri()}")
    shutil.rmtree(inside(root, HOME / ".cache"))
    assert_runs_the_readmes_example(*user, "python3")
