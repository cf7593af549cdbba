"""Fixtures for every Python suite: the two programs, real servers and outside tools."""

import contextlib
import functools
import os
import shutil
import tempfile

import pytest

from tests.support.hanging_reads import build_preload
from tests.support.manuals import follow_pages
from tests.support.server_process import ADAPTPOOL_BIN, SERVER_BIN, ServerProcess


def built(program):
    if not program.exists():
        pytest.fail(f"{program} is not there: run ./run build", pytrace=False)
    return program


@pytest.fixture(scope="session")
def adaptpool_bin():
    return built(ADAPTPOOL_BIN)


@pytest.fixture(scope="session")
def server_bin():
    return built(SERVER_BIN)


@pytest.fixture
def start_server(server_bin):
    """start_server(*flags, **options) gives a ready ServerProcess, which ends with the test."""
    with contextlib.ExitStack() as servers:
        yield lambda *flags, **options: servers.enter_context(ServerProcess(*flags, **options))


@pytest.fixture(scope="session")
def server(server_bin):
    """One server with default settings, for the tests that do not disturb it."""
    with ServerProcess() as process:
        yield process


@pytest.fixture
def follow(start_server, tmp_path, monkeypatch):
    """follow(*pages, server=None) runs the docs' examples in a new folder, and checks them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ADAPTPOOL_SERVER", raising=False)
    # A socket's path is limited to 107 bytes, which tmp_path may exceed.
    with tempfile.TemporaryDirectory() as sockets:
        yield functools.partial(follow_pages, start_server, sockets)


@pytest.fixture(scope="session")
def require_tool():
    """require_tool(name) gives a program's path. Without it the test skips, or in CI fails."""

    def require(name):
        if path := shutil.which(name):
            return path
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        return give_up(f"{name} is not on PATH")

    return require


@pytest.fixture(scope="session")
def hanging_reads(tmp_path_factory, require_tool):
    """The `env` of a server whose reads hang on demand."""
    return build_preload(require_tool("c++"), tmp_path_factory.mktemp("preload"))
