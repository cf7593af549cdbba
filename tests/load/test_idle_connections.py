import numpy as np

from tests.server.sample_requests import MIB_OF_FLOATS
from tests.support.observe import wait_until
from tests.support.plain_client import connect, max_request


def test_idle_connections_do_not_keep_the_message_memory(start_server):
    server = start_server("--message-memory", "32MiB")
    request = max_request(np.ones(7 * MIB_OF_FLOATS // 2, np.float32), 1)
    # Each keeps up to 2 MiB after its call. Once that fills the quota, calls fail for about 15 s.
    stubs = [connect(server.address) for _ in range(40)]
    last = next((stub for stub in stubs if stub.Pool.future(request).exception()), stubs[-1])
    wait_until(lambda: last.Pool.future(request).exception() is None)
