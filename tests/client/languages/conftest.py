import contextlib

import pytest

from tests.client.languages import drivers


@pytest.fixture(params=drivers.TOOLCHAINS)
def language(request, require_tool):
    require_tool(drivers.TOOLCHAINS[request.param])
    drivers.build(request.param)
    return request.param


@pytest.fixture
def connect(language):
    """connect(target, **options) gives a Driver of each language in turn."""
    with contextlib.ExitStack() as clients:
        yield lambda *args, **options: clients.enter_context(
            drivers.Driver(language, *args, **options)
        )
