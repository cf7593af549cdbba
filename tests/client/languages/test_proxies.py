"""A proxy in the environment serves other machines, and never this one."""

import os
import socket

import pytest

from tests.support.processes import run

LOCAL = ["127.0.0.1", "LocalHost", "0.0.0.0", "dns:///localhost", "ipv4:127.0.0.1"]


@pytest.fixture
def proxy():
    """A port that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        yield listener


@pytest.fixture
def env(proxy):
    url = "http://{}:{}".format(*proxy.getsockname())
    exceptions = dict.fromkeys(["no_proxy", "NO_PROXY", "no_grpc_proxy"], "")
    return dict.fromkeys(["http_proxy", "HTTPS_PROXY", "grpc_proxy"], url) | exceptions


@pytest.mark.parametrize("host", LOCAL)
def test_a_client_reaches_this_machine_directly(connect, server, env, host):
    reply = connect(server.address.replace("127.0.0.1", host), env=env).pool()
    assert reply.code == "OK", reply.message


@pytest.mark.parametrize("host", LOCAL)
def test_the_command_reaches_this_machine_directly(adaptpool_bin, server, env, host):
    target = server.address.replace("127.0.0.1", host)
    assert "SERVING" in run(adaptpool_bin, "health", "--server", target, env=os.environ | env)


def test_another_machine_is_reached_through_the_proxy(connect, proxy, env):
    connect("localhost.test:50051", env=env).start_pool()
    connection, _ = proxy.accept()
    with connection:
        assert connection.recv(100).startswith(b"CONNECT localhost.test:50051 ")
