import tempfile

import pytest

from tests.support.server_process import ServerProcess
from tests.support.shared_memory import local_flags


@pytest.fixture(scope="session")
def local_server(server_bin):
    """As `server`, but on a Unix socket and with metrics."""
    with tempfile.TemporaryDirectory() as folder, ServerProcess(*local_flags(folder)) as process:
        yield process


@pytest.fixture
def start_local(start_server):
    """As `start_server`, but on one Unix socket for the whole test, and with metrics."""
    # A socket's path is limited to 107 bytes, which tmp_path may exceed.
    with tempfile.TemporaryDirectory() as folder:
        yield lambda *flags: start_server(*local_flags(folder), *flags)
