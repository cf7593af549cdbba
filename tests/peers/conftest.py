import pytest

import adaptpool

pytest.register_assert_rewrite("tests.peers.agreement")


@pytest.fixture(scope="session")
def client(server):
    with adaptpool.Client(server.address) as client:
        yield client
