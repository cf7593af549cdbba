import os

import pytest

from tests.support.inference_client import WITH_HTTP
from tests.support.observe import WITH_METRICS
from tests.support.plain_client import connect
from tests.support.processes import run
from tests.support.server_process import ROOT


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


@pytest.fixture
def serve(start_server, folder):
    """serve(*flags) gives a server that has `folder` as its source `data`, and a stub."""

    def serve(*flags, env=None):
        source = ("--source", f"data={folder}")
        server = start_server(*source, *WITH_HTTP, *WITH_METRICS, *flags, env=env)
        return server, connect(server.address)

    return serve


@pytest.fixture(scope="session")
def hanging_reads(tmp_path_factory, require_tool):
    """The environment of a server whose reads hang on demand."""
    library = tmp_path_factory.mktemp("preload") / "hanging_reads.so"
    source = ROOT / "tests/server/sources/hanging_reads.cc"
    run(require_tool("c++"), "-shared", "-fPIC", "-o", library, source)
    asan = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return {"LD_PRELOAD": str(library), "ASAN_OPTIONS": asan}
