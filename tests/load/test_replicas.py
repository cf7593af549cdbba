"""A batch over three replicas, each in a network namespace. None has a route to this machine's."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.client.cli.folders import contents
from tests.support.hanging_reads import Hang
from tests.support.processes import run, running
from tests.support.server_process import PATIENCE_SECONDS

FILES = 600


@pytest.fixture
def network(require_tool):
    """The command that enters the client's namespace, and each replica's with its address."""
    require_tool("ip")
    if subprocess.call([require_tool("unshare"), "--net", "true"]) != 0:
        pytest.skip("making a network namespace takes root")
    with contextlib.ExitStack() as stack:

        def namespace():
            keeper = ["unshare", "--net", "sh", "-c", "echo && exec sleep infinity"]
            process = stack.enter_context(running(*keeper, stdout=subprocess.PIPE))
            assert process.stdout.readline()
            return process.pid, ["nsenter", f"--net=/proc/{process.pid}/ns/net"]

        _, client = namespace()
        replicas = []
        for i in range(3):
            pid, replica = namespace()
            run(*client, "ip", *f"link add wire{i} type veth peer name wire{i} netns {pid}".split())
            for end, host in ((client, 1), (replica, 2)):
                run(*end, "ip", "address", "add", f"10.0.{i}.{host}/24", "dev", f"wire{i}")
                run(*end, "ip", "link", "set", f"wire{i}", "up")
            replicas.append((replica, f"10.0.{i}.2:50051"))
        yield client, replicas


def has_open(server, path):
    for descriptor in Path(f"/proc/{server.process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if descriptor.readlink() == path:
                return True
    return False


@pytest.mark.parametrize("output", [["-o", "out"], ["--stack", "-o", "out/all.npy"]])
def test_the_batch_gives_the_local_runs_bytes_although_a_replica_is_killed(
    network, start_server, adaptpool_bin, hanging_reads, tmp_path, monkeypatch, output
):
    monkeypatch.chdir(tmp_path)
    os.mkdir("features")
    rng = np.random.default_rng(0)
    for i in range(FILES):
        np.save(f"features/{i:03}", rng.random((256, *rng.integers(12, 17, 2)), np.float32))
    batch = [adaptpool_bin, "pool", "--op=avg2d", "--size=7", "--exclude=*.hang", "features"]
    run(*batch, *output)
    os.rename("out", "local")

    client, replicas = network
    source = "--source=data=features"
    servers = [
        start_server("--listen", address, source, env=hanging_reads, under=enter)
        for enter, address in replicas
    ]
    remote = ["--server", ",".join(server.address for server in servers), source]
    midway = tmp_path / f"features/{FILES // 2}.npy"
    hang = Hang(midway, 4096)
    with running(*client, *batch, *output, *remote, stdout=subprocess.DEVNULL) as command:
        hang.await_readers(1)
        (reading,) = (server for server in servers if has_open(server, midway))
        reading.stop(signal.SIGKILL)
        hang.await_readers(2)  # Another has taken up its call.
        hang.end()
        assert command.wait(PATIENCE_SECONDS) == 0

    assert contents("out") == contents("local")
