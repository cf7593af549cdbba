"""Runs the tests that are written in Go and JavaScript, the conformance cases among them."""

import os

import pytest

from tests.support.processes import run
from tests.support.server_process import ROOT

GO_TEST = ["go", "test", "-count=1", "."]


@pytest.mark.parametrize("language", ["go", "node"], indirect=True)
def test_the_suite_passes(language, server):
    command = {"go": [*GO_TEST, "-skip=Shared"], "node": ["node", "--test"]}[language]
    env = os.environ | {"ADAPTPOOL_SERVER": server.address}
    run(*command, cwd=ROOT / "tests/client" / language, env=env)


@pytest.mark.parametrize("language", ["go"], indirect=True)
def test_gos_suite_passes_in_shared_memory(language, server, local_server):
    env = os.environ | {
        "ADAPTPOOL_SERVER": local_server.address,
        "METRICS_ADDRESS": local_server.metrics_address,
        "TCP_SERVER": server.address,
    }
    run(*GO_TEST, cwd=ROOT / "tests/client" / language, env=env)
