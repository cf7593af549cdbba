import pytest

from tests.support.inference_client import WITH_HTTP
from tests.support.observe import WITH_METRICS
from tests.support.plain_client import connect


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
