import pytest

import adaptpool


@pytest.fixture
def client(server):
    with adaptpool.Client(server.address) as client:
        yield client


@pytest.fixture(params=["in_process", "on_a_server"])
def pooler(request):
    """The package, and then a client. They have the same functions."""
    return adaptpool if request.param == "in_process" else request.getfixturevalue("client")
