"""Outputs above what one reply holds, through the Python, Go and TypeScript clients."""

import pytest

from tests.client.languages import drivers


@pytest.mark.parametrize("language", drivers.TOOLCHAINS)
def test_a_small_input_may_give_more_than_one_reply_holds(start_server, require_tool, language):
    require_tool(drivers.TOOLCHAINS[language])
    with drivers.Driver(language, start_server("--memory-budget", "3GiB").address) as client:
        # 1,985 MiB, of which one half is zeros and the other ones.
        reply = client.pool((1, 2), (1985, 2**18))
    assert (reply.code, reply.value) == ("OK", 1985 * 2**17), reply.message
