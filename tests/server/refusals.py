"""What the server's tests expect of a call or a start that must fail."""

import contextlib
import os
import subprocess

import grpc
import pytest

from tests.support.server_process import PATIENCE_SECONDS, SERVER_BIN


@contextlib.contextmanager
def fails_with(code, *words):
    with pytest.raises(grpc.RpcError) as failure:
        yield
    assert failure.value.code().name == code, failure.value.details()
    for word in words:
        assert word in failure.value.details()


def run_server(*flags, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("ADAPTPOOL_")}
    return subprocess.run(
        [SERVER_BIN, *map(str, flags)],
        env={**environment, "ADAPTPOOL_LISTEN": "127.0.0.1:0", **variables},
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )


def failed_start(*flags, status, **variables):
    """The one line that a server prints when it will not start."""
    result = run_server(*flags, **variables)
    assert (result.returncode, result.stdout) == (status, "")
    (line,) = result.stderr.splitlines()
    return line
