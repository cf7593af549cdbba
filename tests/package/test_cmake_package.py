"""Another CMake project, outside the checkout, links the engine and the client."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import run
from tests.support.server_process import BUILD_DIR, ROOT

pytestmark = pytest.mark.timeout(1800)


def assert_consumer_pools(folder, server, *options):
    source, build = folder / "consumer", folder / "build"
    shutil.copytree(Path(__file__).with_name("consumer"), source)
    shutil.copy(ROOT / "client/cpp/examples/batch_client.cc", source)
    run("cmake", "-S", source, "-B", build, "-G", "Ninja", *options)
    run("cmake", "--build", build, "--parallel", str(os.cpu_count()))

    assert run(build / "embedded").split() == ["5", "5", "4"]
    assert "indices [1,4]: 0 1 4 5" in run(build / "batch_client", server.address)


def test_find_package_works_with_the_systems_compiler_on_an_install_that_was_moved(
    server, tmp_path
):
    run("cmake", "--install", BUILD_DIR, "--prefix", tmp_path / "installed")
    prefix = (tmp_path / "installed").rename(tmp_path / "moved")
    assert run(prefix / "bin" / "adaptpool", "--version").startswith("adaptpool ")
    system = ["-DCMAKE_CXX_COMPILER=/usr/bin/g++", "-DCMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH=OFF"]
    system.append(f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}")
    assert_consumer_pools(tmp_path, server, f"-DCMAKE_PREFIX_PATH={prefix}", *system)


def test_fetch_content_works_from_a_local_git_url(server, tmp_path):
    commit = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    git = [f"-DADAPTPOOL_GIT={ROOT.as_uri()}", f"-DADAPTPOOL_GIT_TAG={commit}"]
    libraries = f"-DCMAKE_PREFIX_PATH={os.environ['CONDA_ENVIRONMENT']}"
    assert_consumer_pools(tmp_path, server, *git, libraries, "-DCMAKE_UNITY_BUILD=ON")


def test_an_old_grpc_is_refused_with_the_way_out(tmp_path):
    (tmp_path / "gRPCConfig.cmake").touch()
    (tmp_path / "gRPCConfigVersion.cmake").write_text("set(PACKAGE_VERSION 1.51.1)")
    only_there = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY"]
    configure = ["cmake", "-S", ROOT, "-B", tmp_path / "build", "-G", "Ninja", *only_there]
    done = subprocess.run([*configure, f"-DgRPC_DIR={tmp_path}"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "1.51.1" in done.stderr
    assert "./run build" in done.stderr
