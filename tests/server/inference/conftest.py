import pytest

from tests.support.inference_client import WITH_HTTP
from tests.support.server_process import ServerProcess


@pytest.fixture(scope="module")
def server(server_bin):
    with ServerProcess(*WITH_HTTP) as process:
        yield process
