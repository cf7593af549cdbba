import pytest

import adaptpool


@pytest.fixture
def client(server):
    with adaptpool.Client(server.address) as client:
        yield client
