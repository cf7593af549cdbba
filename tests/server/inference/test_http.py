"""HTTP's connections: framing, limits, slow clients, TLS and the drain."""

import gzip
import http.client
import shutil
import socket
import ssl
import time

import numpy as np
import pytest

from tests.server.refusals import failed_start
from tests.server.sample_requests import OPENING, holding_stream, whole_spans
from tests.support.certificates import make_certificates
from tests.support.inference_client import (
    MAX_1D,
    TINY,
    WITH_HTTP,
    RawConnection,
    binary_body,
    call_grpc,
    fetch,
    infer_tiny,
    json_body,
    post_head,
    read_reply,
)
from tests.support.observe import (
    BUDGET_USED,
    CALLS_IN_PROGRESS,
    WITH_METRICS,
    memory_mib,
    scrape,
    wait_for_metric,
    wait_until,
    wait_until_idle,
)
from tests.support.plain_client import connect
from tests.support.server_process import PATIENCE_SECONDS

EXPECT = {"Expect": "100-continue"}
CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"
CHUNKED = {"Transfer-Encoding": "chunked"}
LARGE = np.arange(1 << 19, dtype=np.float32)  # 2 MiB.


def calls(code):
    return f'adaptpool_calls_total{{code="{code}",method="HttpInfer"}}'


def begun(server, length, headers=None):
    """A connection whose call is open, and whose body the server waits for."""
    connection = RawConnection(server, post_head(length, EXPECT | (headers or {})))
    assert connection.socket.recv(len(CONTINUE), socket.MSG_WAITALL) == CONTINUE
    return connection


def uploading(server, body, headers=None):
    """A connection that has sent the opening of `body`, and has room for the rest."""
    connection = RawConnection(server, post_head(len(body), headers) + body[: OPENING.nbytes])
    wait_for_metric(server, BUDGET_USED, len(body))
    return connection


@pytest.mark.parametrize("origin", ["http://localhost", "HTTPS://[::1]:8000"])
def test_a_target_may_be_absolute(server, origin):
    reply = fetch(server, f"{origin}{MAX_1D}?next=http://a/b", TINY)
    assert reply.json["outputs"][0]["data"] == [5, 5, 4]
    assert fetch(server, f"{origin}/v2/health/live").json == {"live": True}
    assert "nothing at /;" in fetch(server, f"{origin}?/v2").json["error"]


def test_a_connection_outlives_replies_errors_and_head_requests(server):
    connection = http.client.HTTPConnection(server.http_address)
    connection.connect()
    first = connection.sock
    for method, path, body, status in [
        ("POST", MAX_1D, TINY, 200),
        ("POST", MAX_1D, b"{", 400),
        ("HEAD", "/v2", None, 200),
        ("POST", MAX_1D, iter([TINY[:9], TINY[9:]]), 200),
        ("GET", "/v2", None, 200),
    ]:
        connection.request(method, path, body)
        response = connection.getresponse()
        assert (response.status, bool(response.read())) == (status, method != "HEAD")
        assert connection.sock is first
    connection.close()


def test_pipelined_requests_are_answered_in_order(server):
    last = b"\r\nGET /v2/health/live HTTP/1.0\r\n\r\n"
    with RawConnection(server, (post_head(len(TINY)) + TINY) * 2 + last) as connection:
        replies = connection.socket.makefile("rb").read()
    assert replies.count(b'"data":[5.0,5.0,4.0]') == 2
    assert replies.endswith(b'{"live":true}')


def test_chunks_with_extensions_and_trailers_a_byte_at_a_time(server):
    chunks = b"".join(b"%x;a=b\r\n%s\r\n" % (len(part), part) for part in (TINY[:17], TINY[17:]))
    with RawConnection(server) as connection:
        connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in post_head(None, CHUNKED) + chunks + b"0\r\nTrailer: 1\r\n\r\n":
            connection.socket.sendall(bytes([byte]))
        assert connection.reply().json["outputs"][0]["data"] == [5, 5, 4]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_body_and_a_large_reply(server, chunked):
    body, headers = binary_body(LARGE, output_size=LARGE.size // 2)
    pieces = (body[i : i + 99_999] for i in range(0, len(body), 99_999))
    reply = fetch(server, MAX_1D, pieces if chunked else body, headers)
    assert reply.binary == LARGE[1::2].tobytes()


# Boost keeps only the standard trailers that were announced.
MANY_TRAILERS = (
    post_head(None, CHUNKED | {"Trailer": "Link"}) + b"0\r\n" + b"Link:\r\n" * 127 + b"\r\n"
)
BAD_HEADS = [
    (b"\x16\x03\x01", 400, "start with a method"),
    (b"PRI * HTTP/2.0\r\n\r\n", 400, "not valid HTTP"),
    (post_head(-1), 400, "not valid HTTP"),
    (post_head(1, {"content-length": 2}), 400, "not valid HTTP"),
    (post_head(5, CHUNKED), 400, "not valid HTTP"),
    (post_head(None, {"Transfer-Encoding": "gzip"}), 400, "may only be chunked"),
    (post_head(None, CHUNKED) + b"zz\r\n", 400, "not valid HTTP"),
    (post_head(None, CHUNKED) + b"f" * 17 + b"\r\n", 400, "not valid HTTP"),
    (post_head(0, {"Folded": "x\r\n y" * 3000}), 431, "16384 bytes"),
    (post_head(0, {"Cookie": "x" * 20_000}), 431, "16384 bytes"),
    (post_head(0, {f"x{i}": i for i in range(5000)}), 431, "headers"),
    (post_head(0, {f"x{i}": i for i in range(127)}), 431, "128 headers"),
    (MANY_TRAILERS, 431, "128 headers"),
    (post_head(2**63, EXPECT), 413, "--max-message-size"),
    (post_head(99, {"Content-Encoding": "gzip"}) + gzip.compress(TINY), 415, "not be compressed"),
]


@pytest.mark.parametrize(("data", "status", "words"), BAD_HEADS, ids=range(len(BAD_HEADS)))
def test_bad_framing_gets_an_error_and_ends_the_connection(server, data, status, words):
    with RawConnection(server, data) as connection:
        reply = connection.reply()
        assert (reply.status, reply.headers["Connection"]) == (status, "close")
        assert words in reply.json["error"]
        assert connection.socket.recv(1) == b""


@pytest.mark.parametrize(("length", "rest"), [(20_000, b""), (16382, b"\r\n{")])
def test_a_chunks_header_is_limited_too(server, length, rest):
    data = post_head(None, CHUNKED) + b"1;".ljust(length, b"x") + rest
    with RawConnection(server, data) as connection:
        # Boost has a lower limit of its own, which it checks only while the line is incomplete.
        assert connection.reply().status in (400, 431)
        assert connection.socket.recv(1) == b""


@pytest.mark.parametrize("chunked", [False, True])
def test_a_client_that_sends_all_of_a_body_too_large_still_reads_its_413(start_server, chunked):
    server = start_server(*WITH_HTTP, "--max-message-size", "1MiB")
    for length, status in [(2**20, 200), (2**20 + 1, 413), (2**24, 413)]:
        body = TINY.ljust(length)
        assert fetch(server, MAX_1D, iter([body]) if chunked else body).status == status


def test_a_body_is_in_the_budget_from_its_opening_and_busy_is_503(start_server):
    server = start_server(*WITH_HTTP, *WITH_METRICS, "--memory-budget", "3MiB", "--max-calls", 1)
    body, headers = binary_body(LARGE, output_size=1)
    with uploading(server, body, headers) as holder:
        reply = fetch(server, MAX_1D, body, headers)
        assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
        assert "--memory-budget" in reply.json["error"]
        # Of another length, or it would count as a retry, and room would be kept for it.
        with RawConnection(server, post_head(len(body) + 1, EXPECT)) as asking:
            assert asking.socket.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 503"

        stream = holding_stream(connect(server.address), 1)
        wait_for_metric(server, CALLS_IN_PROGRESS, 1)
        assert "--max-calls" in fetch(server, MAX_1D, TINY).json["error"]
        assert fetch(server, "/v2/health/ready").status == 200
        stream.finish()

        holder.socket.sendall(body[OPENING.nbytes :])
        assert holder.reply().binary == LARGE[-1].tobytes()
    wait_until_idle(server)
    wait_for_metric(server, calls("UNAVAILABLE"), 3)
    wait_for_metric(server, 'adaptpool_received_bytes_total{method="HttpInfer"}', len(body))


@pytest.mark.parametrize("chunked", [False, True])
def test_the_room_kept_for_a_job_that_retries_does_not_shut_out_its_body(start_server, chunked):
    server = start_server(*WITH_HTTP, *WITH_METRICS, "--memory-budget", "9MiB", "--max-calls", 2)
    body, headers = binary_body(LARGE, output_size=4 * LARGE.size)

    def status():
        return fetch(server, MAX_1D, iter([body]) if chunked else body, headers).status

    with uploading(server, bytes(1 << 20)):
        for _ in range(3):
            assert status() == 503
            time.sleep(0.15)
    wait_until_idle(server)
    assert status() == 200


def test_idle_and_slow_clients_are_dropped_and_their_bytes_freed(start_server):
    server = start_server(*WITH_HTTP, *WITH_METRICS, "--stall-timeout", "300ms")
    body, headers = binary_body(np.float32([1]), output_size=16_000_000)
    with (
        RawConnection(server) as idle,
        RawConnection(server, b"GET /v2 HT") as slow_head,
        RawConnection(server, post_head(1 << 20) + b"{") as slow_body,
        RawConnection(server, post_head(len(body), headers) + body),  # Never reads its reply.
    ):
        assert idle.socket.recv(1) == b""
        assert (slow_head.reply().status, slow_body.reply().status) == (408, 408)
        wait_for_metric(server, calls("DEADLINE_EXCEEDED"), 2)
        wait_until_idle(server)
        wait_until(lambda: "did not read the reply" in server.log())


def test_a_job_stops_at_its_timeout_or_when_its_client_hangs_up(start_server):
    server = start_server(*WITH_HTTP, *WITH_METRICS, "--max-work", 10**15)
    path, x = "/v2/models/avg_pool1d/infer", np.zeros(4_000_000, np.float32)
    hours = {"spans": whole_spans(x, 100_000)}
    assert fetch(server, path, *binary_body(x, **hours, timeout=200_000)).status == 504
    wait_until_idle(server)

    body, headers = binary_body(x, **hours)
    with RawConnection(server, post_head(len(body), headers, path) + body):
        wait_until(lambda: scrape(server)[BUDGET_USED] > len(body))
    wait_for_metric(server, calls("CANCELLED"), 1)
    wait_until_idle(server)


def test_writing_json_stops_when_its_client_hangs_up(start_server):
    server = start_server(*WITH_HTTP, *WITH_METRICS, "--memory-budget", "2GiB")
    body = json_body(np.full((60_000, 1), -6e-8, np.float16), output_size=1000)  # Gives 860 MiB.
    before = memory_mib(server, "VmRSS")
    with RawConnection(server, post_head(len(body)) + body):
        wait_until(lambda: memory_mib(server, "VmRSS") > before + 150)
    wait_until_idle(server)
    assert memory_mib(server, "VmHWM") < before + 700


def test_connections_are_limited_in_number_and_in_age(start_server):
    server = start_server(
        *WITH_HTTP, *WITH_METRICS, "--max-connections", 1, "--max-connection-age", "1ms"
    )
    with uploading(server, body := TINY.ljust(1 << 17)) as first:
        with RawConnection(server) as second:
            assert second.socket.recv(1) == b""
        first.socket.sendall(body[OPENING.nbytes :])

        def is_asked_to_leave():
            if first.reply().headers["Connection"] == "close":
                return True
            return first.socket.sendall(post_head(len(TINY)) + TINY)

        wait_until(is_asked_to_leave)


def test_a_failure_is_logged_with_its_id_peer_and_trace_but_no_data(start_server):
    server = start_server(*WITH_HTTP)
    trace = "0af7651916cd43dd8448eb211c80319c"
    body = json_body(np.int32([987654]), output_size=1).replace(b"INT32", b"INT8")
    reply = fetch(
        server, MAX_1D, b'{"id":"a\\nb",' + body[1:], {"traceparent": f"00-{trace}-{'1' * 16}-01"}
    )
    assert "987654" in reply.json["error"]
    wait_until(lambda: "call failed" in server.log())
    line = server.log().splitlines()[-1]
    for field in ('method="HttpInfer"', r'name="a\nb"', f'trace_id="{trace}"', "ipv4:127.0.0.1:"):
        assert field in line
    assert "987654" not in line


@pytest.mark.parametrize("size", [1, 4_000_000])
def test_a_drain_finishes_a_call_in_flight_and_refuses_new_ones(start_server, size):
    server = start_server(*WITH_HTTP, "--drain-timeout", "1h")
    body, headers = binary_body(np.float32([7]), output_size=size)
    with begun(server, len(body), headers) as connection, RawConnection(server):
        server.process.terminate()
        wait_until(lambda: "draining" in server.log())
        assert fetch(server, "/v2/health/live").status == 200
        assert fetch(server, "/v2/health/ready").status == 503
        assert not call_grpc(server, "ServerReady").ready
        assert "stopping" in fetch(server, MAX_1D, TINY).json["error"]

        connection.socket.sendall(body)
        reply = connection.reply()
        assert reply.binary == np.full(size, 7, np.float32).tobytes()
        assert reply.headers["Connection"] == "close"
        assert server.process.wait(PATIENCE_SECONDS) == 0


def test_a_unix_socket_and_an_address_in_use(start_server, server, tmp_path):
    path = tmp_path / "http.sock"
    start_server("--http-listen", f"unix:{path}")
    connection = http.client.HTTPConnection("localhost")
    with socket.socket(socket.AF_UNIX) as connection.sock:
        connection.sock.connect(str(path))
        connection.request("POST", MAX_1D, TINY)
        assert read_reply(connection.getresponse()).status == 200
    assert "--http-listen" in failed_start("--http-listen", server.http_address, status=1)


def test_mutual_tls_and_its_rotation(start_server, tmp_path):
    files = make_certificates(tmp_path / "files")
    live = shutil.copytree(files, tmp_path / "live")
    serving = ("--tls-cert", live / "server.crt", "--tls-key", live / "server.key")
    server = start_server(*WITH_HTTP, *serving, "--tls-client-ca", live / "ca.crt")

    def tls(ca, identity=None):
        context = ssl.create_default_context(cafile=files / f"{ca}.crt")
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if identity:
            context.load_cert_chain(files / f"{identity}.crt", files / f"{identity}.key")
        return context

    def assert_refused(context):
        with pytest.raises((OSError, http.client.BadStatusLine)):
            infer_tiny(server, context)

    infer_tiny(start_server(*WITH_HTTP, *serving), tls("ca"))
    for context in (None, tls("ca"), tls("ca", "foreign"), tls("ca", "expired")):
        assert_refused(context)
    wait_until(lambda: server.log().count("HTTPS handshake failed") == 4)
    body, headers = binary_body(LARGE, output_size=4 * LARGE.size)
    assert (
        fetch(server, MAX_1D, body, headers, tls("ca", "client")).binary
        == LARGE.repeat(4).tobytes()
    )

    shutil.copy(files / "other-server.crt", live / "server.crt")
    infer_tiny(server, tls("ca", "client"))
    assert "keeping the old TLS files" in server.log()
    shutil.copy(files / "other-server.key", live / "server.key")
    shutil.copy(files / "other-ca.crt", live / "ca.crt")
    infer_tiny(server, tls("other-ca", "foreign"))
    assert_refused(tls("other-ca", "client"))
