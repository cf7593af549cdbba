import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from adaptpool.v1 import pooling_pb2 as pb
from tests.server.refusals import fails_with
from tests.support.observe import (
    CALLS_WAITING,
    WITH_METRICS,
    memory_mib,
    open_descriptors,
    scrape,
    wait_for_metric,
    wait_until,
)
from tests.support.plain_client import OpenStream, connect, max_header, max_request, pool_tiny

SECRET = np.frombuffer(b"do not log this!", np.float32)
UNRULY_NAME = 'a"\n\x1b[2J\u2028\x85{}%n' + "é" * 1000
TRACE_ID = "0123456789abcdef" * 2
TRACEPARENT = f"00-{TRACE_ID}-00000000000000a1-01"


def fail_once(stub, name):
    with fails_with("INVALID_ARGUMENT"):
        stub.Pool(max_request(SECRET, 1, 1, name=name))


def lines_with(server, text):
    wait_until(lambda: text in server.log())
    return [line for line in server.log().splitlines() if text in line]


def test_metrics_count_calls_bytes_and_time(start_server):
    server = start_server(*WITH_METRICS, "--memory-budget", "64MiB")
    stub = connect(server.address)
    request = max_request(np.zeros(100_000, np.float32), 10)
    replies = [stub.Pool(request) for _ in range(3)]
    wait_for_metric(server, 'adaptpool_calls_total{code="OK",method="Pool"}', 3)

    metrics = scrape(server)
    assert metrics['adaptpool_received_bytes_total{method="Pool"}'] == 3 * request.ByteSize()
    assert metrics['adaptpool_sent_bytes_total{method="Pool"}'] == 3 * replies[0].ByteSize()
    assert metrics["adaptpool_memory_budget_bytes"] == 64 << 20
    for part in ("call", "queue", "compute"):
        assert metrics[f'adaptpool_{part}_seconds_count{{method="Pool"}}'] == 3
        assert metrics[f'adaptpool_{part}_seconds_sum{{method="Pool"}}'] > 0


def test_the_process_metrics_agree_with_the_kernel(start_server):
    before_start = time.time()
    server = start_server(*WITH_METRICS)
    pid = server.process.pid

    def cpu_seconds():
        user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    stub = connect(server.address)
    while (least_cpu := cpu_seconds()) < 0.1:
        stub.Pool(max_request(np.zeros(4_000_000, np.float32), 10))
    scrape(server)  # The first one starts what later ones reuse.
    metrics = scrape(server)

    # The kernel rounds each of the two times down to a tick.
    assert least_cpu <= metrics["process_cpu_seconds_total"] <= cpu_seconds() + 0.03
    for name, field in [("resident", "VmRSS"), ("virtual", "VmSize")]:
        mib = metrics[f"process_{name}_memory_bytes"] / 2**20
        assert mib == pytest.approx(memory_mib(server, field), rel=0.2)
    assert metrics["process_open_fds"] == pytest.approx(open_descriptors(server), abs=3)
    assert metrics["process_max_fds"] == resource.prlimit(pid, resource.RLIMIT_NOFILE)[0]
    assert before_start <= metrics["process_start_time_seconds"] <= time.time()


def test_no_request_adds_a_series(start_server):
    server = start_server(*WITH_METRICS)
    before = scrape(server).keys()
    stub = connect(server.address)
    for name in ("one", "two", UNRULY_NAME):
        fail_once(stub, name)
    wait_for_metric(server, 'adaptpool_calls_total{code="INVALID_ARGUMENT",method="Pool"}', 3)
    assert scrape(server).keys() == before


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_failed_call_is_one_line_with_its_name_escaped_and_cut(start_server, log_format):
    server = start_server("--log-format", log_format)
    lines_before = len(server.log().splitlines())
    stub = connect(server.address)
    pool_tiny(stub)
    fail_once(stub, UNRULY_NAME)

    (line,) = lines_with(server, "call failed")
    assert len(server.log().splitlines()) == lines_before + 1
    assert line.isascii()
    assert line.isprintable()
    assert "do not log" not in line
    assert json.dumps(UNRULY_NAME.encode()[:128].decode(errors="ignore") + "...") in line


def test_a_json_line_describes_the_failure(start_server):
    server = start_server("--log-format", "json")
    batch = [max_request(SECRET, 1), max_request(SECRET, 1, 1, name="b"), pb.PoolRequest()]
    connect(server.address).PoolBatch(pb.PoolBatchRequest(requests=batch))

    (line,) = map(json.loads, lines_with(server, "batch items failed"))
    expected = {"level": "warning", "method": "PoolBatch", "code": "INVALID_ARGUMENT", "name": "b"}
    assert line.items() > {**expected, "failed_items": 2}.items()
    assert "specs[0].output_size" in line["error"]
    assert "127.0.0.1" in line["peer"]


def test_a_bad_value_is_in_the_reply_but_not_in_the_log(start_server):
    server = start_server()
    stub = connect(server.address)
    request = max_request(SECRET, 1)
    request.input.CopyFrom(pb.Tensor(dtype=pb.DTYPE_UINT8, shape=[1], values=[31337.25]))
    with fails_with("INVALID_ARGUMENT", "input.values[0] is 31337.25, which uint8 cannot hold"):
        stub.Pool(request)
    assert "31337.25" in stub.PoolBatch(pb.PoolBatchRequest(requests=[request])).items[0].message
    for event in ("call failed", "batch items failed"):
        (line,) = lines_with(server, event)
        assert 'error="input.values[0] is a number that uint8 cannot hold"' in line
    assert "31337.25" not in server.log()


@pytest.mark.parametrize("field", ["reduction", "dtype"])
def test_a_stream_with_a_bad_header_is_logged_by_name(start_server, field):
    server = start_server()
    message = max_header((1,), 1, name="cat.npy")
    (message.header.input if field == "dtype" else message.header.specs[0]).ClearField(field)
    with fails_with("INVALID_ARGUMENT", field):
        OpenStream(connect(server.address), message).finish()
    (line,) = lines_with(server, "call failed")
    assert 'name="cat.npy"' in line


def test_a_client_killed_in_a_stream_is_logged_by_address(start_server):
    server = start_server(*WITH_METRICS)
    script = f"""
import sys
sys.path = {sys.path!r}
from tests.support.plain_client import OpenStream, connect, max_header
next(OpenStream(connect({server.address!r}), max_header((1,), 1)).replies)
"""
    with subprocess.Popen([sys.executable, "-c", script]) as client:
        try:
            wait_for_metric(server, CALLS_WAITING, 1)
        finally:
            client.kill()
    (line,) = lines_with(server, "call failed")
    assert 'peer="ipv4:127.0.0.1:' in line


def test_the_debug_level_logs_every_call(start_server):
    server = start_server("--log-level", "debug")
    pool_tiny(connect(server.address), name="fine")
    (line,) = lines_with(server, "call done")
    assert 'method="Pool" code="OK" name="fine"' in line


def test_each_method_logs_the_trace_id_of_its_traceparent(start_server):
    server = start_server("--log-level", "debug")
    stub, metadata = connect(server.address), [("traceparent", TRACEPARENT)]
    stub.GetInfo(pb.GetInfoRequest(), metadata=metadata)
    stub.Pool(max_request(SECRET, 1), metadata=metadata)
    stub.PoolBatch(pb.PoolBatchRequest(requests=[pb.PoolRequest()]), metadata=metadata)
    with fails_with("INVALID_ARGUMENT"):
        list(stub.PoolStream(iter([]), metadata=metadata))
    for method in ("GetInfo", "Pool", "PoolBatch", "PoolStream"):
        (line,) = lines_with(server, f'method="{method}"')
        assert f'trace_id="{TRACE_ID}"' in line


def test_a_malformed_traceparent_is_ignored(start_server):
    server = start_server("--log-level", "debug", "--log-format", "json")
    stub = connect(server.address)
    later_version = "c1" + TRACEPARENT[2:]
    valid = [TRACEPARENT, later_version, later_version + "-more"]
    invalid = [
        "",
        TRACEPARENT[:-1],
        TRACEPARENT + "-more",
        later_version + "0",
        "ff" + TRACEPARENT[2:],
        TRACEPARENT.upper(),
        TRACEPARENT.replace("-", "_"),
        TRACEPARENT.replace(TRACE_ID, "0" * 32),
        TRACEPARENT.replace(TRACE_ID, '"' * 32),
        f"00-{TRACE_ID}-{'0' * 16}-01",
    ]
    for number, value in enumerate(valid + invalid):
        request = max_request(SECRET, 1, name=f"call {number}.")
        stub.Pool(request, metadata=[("traceparent", value)])
        (line,) = map(json.loads, lines_with(server, request.name))
        assert line.get("trace_id") == (TRACE_ID if value in valid else None), value


def test_the_error_level_leaves_only_the_address(start_server):
    server = start_server("--log-level", "error")
    fail_once(connect(server.address), "quiet")
    assert server.stop() == 0
    (line,) = server.log().splitlines()
    assert line.endswith(f"listening on {server.address}")
