import json
import os
import re
import signal
import socket
from pathlib import Path

import pytest

from adaptpool.v1 import pooling_pb2 as pb
from tests.server.refusals import failed_start, run_server
from tests.support.observe import wait_until
from tests.support.plain_client import connect, pool_tiny
from tests.support.server_process import ROOT

BAD_VALUES = [
    ("--memory-budget", "lots"),
    ("--memory-budget", "-1GiB"),
    ("--memory-budget", "512"),
    ("--memory-budget", "99999999999TiB"),
    ("--max-message-size", "3GiB"),
    ("--threads", "0"),
    ("--threads", "2.5"),
    ("--max-calls", "99999999999"),
    ("--max-work", "many"),
    ("--max-shared-regions", "0"),
    ("--max-shared-memory", "lots"),
    ("--no-shared-memory", "perhaps"),
    ("--drain-timeout", "soon"),
    ("--stall-timeout", "0s"),
    ("--listen", "nowhere"),
    ("--listen", "127.0.0.1:99999"),
    ("--listen", "http://127.0.0.1:0"),
    ("--listen", "::1:0"),
    ("--listen", "unix:"),
    ("--health-listen", "8080"),
    ("--metrics-listen", "unix:metrics.sock"),
    ("--log-level", "loud"),
    ("--log-format", "xml"),
]


def variable_of(flag):
    return "ADAPTPOOL_" + flag[2:].upper().replace("-", "_")


def limits_of(server):
    return connect(server.address).GetInfo(pb.GetInfoRequest()).limits


@pytest.mark.parametrize(("flag", "value"), BAD_VALUES)
def test_a_bad_value_is_named_with_its_flag_or_variable(flag, value):
    assert f'{flag} is "{value}"' in failed_start(f"{flag}={value}", status=2)
    variable = variable_of(flag)
    assert f'{variable} is "{value}"' in failed_start(status=2, **{variable: value})


@pytest.mark.parametrize("argument", ["--port", "extra", "--threads"])
def test_wrong_usage_names_the_argument(argument):
    assert argument in failed_start(argument, status=2)


def test_a_value_cannot_add_a_line_to_the_error():
    assert r"1\n2" in failed_start("--threads", "1\n2", status=2)


def test_flags_override_variables_and_empty_variables_are_unset(start_server):
    variables = {
        "ADAPTPOOL_THREADS": "3",
        "ADAPTPOOL_MAX_CALLS": "not read",
        "ADAPTPOOL_MEMORY_BUDGET": "1.5GiB",
        "ADAPTPOOL_MAX_MESSAGE_SIZE": "",
    }
    server = start_server("--max-calls", 7, "--max-work", 1000, env=variables)
    assert limits_of(server) == pb.Limits(
        threads=3, memory_budget=3 << 29, max_message_size=64 << 20, max_calls=7, max_work=1000
    )


def test_the_default_budget_is_at_most_half_the_ram_and_follows_it(server):
    ram = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    files = [*Path("/sys/fs/cgroup").rglob("memory.max")]
    files += Path("/sys/fs/cgroup").rglob("memory.limit_in_bytes")
    cgroup_limits = {int(text) for file in files if (text := file.read_text().strip()).isdigit()}
    halves = {memory // 2 for memory in {ram, *cgroup_limits} if memory <= ram}
    assert limits_of(server).memory_budget in halves


def test_message_memory_must_hold_two_messages():
    line = failed_start("--message-memory", "1MiB", "--max-message-size", "1MiB", status=2)
    assert "--message-memory is 1MiB, but must be at least twice --max-message-size" in line


def test_an_unknown_variable_is_warned_of_unless_it_is_anothers(start_server):
    others = ["SERVER", "BUILD_DIR", "SERVICE_HOST", "SERVICE_PORT_GRPC", "PORT", "PORT_50051_TCP"]
    others += ["TLS_SERVICE_HOST", "TLS_PORT", "TLS_PORT_443_TCP_ADDR"]
    server = start_server(env={f"ADAPTPOOL_{name}": "1" for name in [*others, "THREDS"]})
    assert re.findall(r"warning (\w+) is not a setting", server.log()) == ["ADAPTPOOL_THREDS"]


def test_serves_on_every_listener(start_server, tmp_path):
    server = start_server(env={"ADAPTPOOL_LISTEN": f"localhost:0, unix:{tmp_path}/s"})
    wait_until(lambda: "listening on unix:" in server.log())
    pool_tiny(connect(server.address))
    pool_tiny(connect(f"unix:{tmp_path}/s"))
    assert "plaintext" not in server.log()


@pytest.mark.parametrize("flag", ["--listen", "--metrics-listen", "--health-listen"])
def test_a_port_in_use_stops_the_start(server, flag):
    line = failed_start(flag, server.address, status=1)
    assert f"{flag}: cannot listen at {server.address}: Address already in use" in line


def test_two_flags_cannot_share_a_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    line = failed_start("--listen", address, status=1, ADAPTPOOL_HEALTH_LISTEN=address)
    assert "ADAPTPOOL_HEALTH_LISTEN: cannot listen" in line
    assert "--listen has the same port" in line


def test_a_failed_start_is_json_if_the_log_is(server):
    line = json.loads(failed_start("--listen", server.address, "--log-format", "json", status=1))
    assert line["level"] == "error"
    assert line["message"].startswith("--listen")


def test_takes_over_a_unix_socket_only_from_a_dead_server(start_server, tmp_path):
    address = f"unix:{tmp_path}/s"
    first = start_server("--listen", address)
    assert "already in use" in failed_start("--listen", address, status=1)
    pool_tiny(connect(address))
    first.stop(signal.SIGKILL)
    pool_tiny(connect(start_server("--listen", address).address))


def test_a_bad_socket_path_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("keep me")
    assert "not a socket" in failed_start("--listen", f"unix:{tmp_path}/notes", status=1)
    assert (tmp_path / "notes").read_text() == "keep me"
    assert "No such file" in failed_start("--listen", f"unix:{tmp_path}/none/s", status=1)


def test_version_is_the_one_that_get_info_reports(server):
    version = connect(server.address).GetInfo(pb.GetInfoRequest()).version
    assert run_server("--version").stdout == f"adaptpool-server {version}\n"


def test_help_and_the_manual_list_the_same_flags():
    result = run_server("--help")
    assert result.returncode == 0
    assert "Examples:" in result.stdout
    in_help = set(re.findall(r"^\s+(--[a-z-]+) ", result.stdout, re.MULTILINE)) - {"--version"}
    manual = (ROOT / "docs/server.md").read_text()
    assert in_help == set(re.findall(r"^\| `(--[a-z-]+)[ `]", manual, re.MULTILINE))
    assert "--listen" in in_help
