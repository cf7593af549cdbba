"""Runs the tests that are written in Go and JavaScript, the conformance cases among them."""

import os

import pytest

from tests.support.processes import run
from tests.support.server_process import ROOT


@pytest.mark.parametrize("language", ["go", "node"], indirect=True)
def test_the_suite_passes(language, server):
    command = {"go": ["go", "test", "-count=1", "."], "node": ["node", "--test"]}[language]
    env = os.environ | {"ADAPTPOOL_SERVER": server.address}
    run(*command, cwd=ROOT / "tests/client" / language, env=env)
