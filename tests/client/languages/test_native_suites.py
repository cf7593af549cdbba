"""Runs the tests that are written in Go and JavaScript, the conformance cases among them."""

import os

import pytest

from tests.client.sources import CALL_TRACE, CLIENT_TRACE, assert_logs_both_traces, source_flags
from tests.support.processes import run
from tests.support.server_process import ROOT

GO_TEST = ["go", "test", "-count=1", "."]


@pytest.mark.parametrize("language", ["go", "node"], indirect=True)
def test_the_suite_passes(language, start_server, tmp_path):
    server = start_server(*source_flags(tmp_path))
    command = {"go": [*GO_TEST, "-skip=Shared"], "node": ["node", "--test"]}[language]
    env = os.environ | {
        "ADAPTPOOL_SERVER": server.address,
        "CLIENT_TRACE": CLIENT_TRACE,
        "CALL_TRACE": CALL_TRACE,
    }
    run(*command, cwd=ROOT / "tests/client" / language, env=env)
    assert_logs_both_traces(server)


@pytest.mark.parametrize("language", ["go"], indirect=True)
def test_gos_suite_passes_in_shared_memory(language, server, local_server):
    env = os.environ | {
        "ADAPTPOOL_SERVER": local_server.address,
        "METRICS_ADDRESS": local_server.metrics_address,
        "TCP_SERVER": server.address,
    }
    run(*GO_TEST, "-skip=Sources", cwd=ROOT / "tests/client" / language, env=env)
