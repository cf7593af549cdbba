import signal

import pytest

from tests.support.observe import WITH_METRICS


@pytest.fixture
def start_local(start_server, tmp_path):
    """start_local(*flags) gives a server on a Unix socket, with metrics. It must not crash."""
    servers = []

    def start(*flags, env=None):
        servers.append(
            start_server("--listen", f"unix:{tmp_path}/s", *WITH_METRICS, *flags, env=env)
        )
        return servers[-1]

    yield start
    for server in servers:
        assert server.stop() in {0, -signal.SIGKILL}, server.log()
