"""Runs the real command, each test in a folder of its own."""

import os
import shlex
import socket
import subprocess

import pytest

from tests.support.server_process import ServerProcess


class Command:
    """adaptpool with some first arguments. A call's first argument is split as a shell would."""

    def __init__(self, *first):
        self.first = first

    def argv(self, line, *more):
        return [str(word) for word in (*self.first, *shlex.split(line), *more)]

    def __call__(self, line, *more, status=0, under=(), **options):
        done = subprocess.run(
            [*under, *self.argv(line, *more)], capture_output=True, text=True, **options
        )
        assert done.returncode == status, done.stderr
        return done

    def refusal(self, line, *more, status=1, **options):
        """The one line of a run that fails and leaves nothing behind."""
        before = sorted(os.listdir())
        done = self(line, *more, status=status, **options)
        assert done.stdout == ""
        assert len(done.stderr.splitlines()) == 1, done.stderr
        assert sorted(os.listdir()) == before
        return done.stderr


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ADAPTPOOL_SERVER", raising=False)


@pytest.fixture
def adaptpool(adaptpool_bin):
    return Command(adaptpool_bin)


@pytest.fixture
def pool(adaptpool_bin):
    return Command(adaptpool_bin, "pool")


@pytest.fixture(scope="session")
def through_source(server_bin, tmp_path_factory):
    """The flags for a server that reads each test's folder for itself."""
    source = ("--source", f"tmp={tmp_path_factory.getbasetemp()}")
    with ServerProcess(*source) as server:
        yield ("--server", server.address, *source)


@pytest.fixture(params=["embedded", "remote", "source"])
def pool_anywhere(request, adaptpool_bin):
    if request.param == "embedded":
        return Command(adaptpool_bin, "pool")
    if request.param == "source":
        return Command(adaptpool_bin, "pool", *request.getfixturevalue("through_source"))
    return Command(adaptpool_bin, "pool", "--server", request.getfixturevalue("server").address)


@pytest.fixture
def dead_address():
    """A loopback port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
