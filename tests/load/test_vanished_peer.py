from tests.support import http2
from tests.support.server_process import PATIENCE_SECONDS


def test_a_peer_that_answers_no_ping_is_dropped_within_twice_the_stall_timeout(start_server):
    server = start_server("--stall-timeout", "10s")
    connection, _ = http2.open_connection(server.address)
    with connection:
        http2.start_calls(connection, "/grpc.health.v1.Health/Watch", http2.message(b""))
        # The ping comes after 10 s. gRPC's own wait for its answer is a minute.
        connection.settimeout(PATIENCE_SECONDS * 2 / 3)
        received = b""
        while data := connection.recv(4096):
            received += data
    assert http2.frame(http2.PING, bytes(8))[:9] in received
