import pytest

from tests.support.observe import WITH_METRICS


@pytest.fixture
def start_local(start_server, tmp_path):
    """start_local(*flags) gives a server on a Unix socket, with metrics."""
    address = f"unix:{tmp_path}/s"
    return lambda *flags, env=None: start_server(
        "--listen", address, *WITH_METRICS, *flags, env=env
    )
