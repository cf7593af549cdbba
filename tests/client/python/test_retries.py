"""Runs tests/conformance/retries.json."""

import json

import pytest

from adaptpool._remote.retries import Retries, is_transient
from tests.support.server_process import ROOT

CASES = json.loads((ROOT / "tests/conformance/retries.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_retries(case):
    assert is_transient(**case["failure"]) == ("error" in case)
    if "error" not in case:
        return
    retries = Retries("a:1,b:2", case["retry_for_ms"] / 1000, case["connected"])
    pauses = iter(lambda: retries.pause(case["round_ms"] / 1000, case["jitter"]), None)
    assert [round(1000 * pause) for pause in pauses] == case["pauses_ms"]
    error = retries.error(case["failure"]["message"], case.get("deadline_passed", False))
    assert {"code": error.code.name, "message": str(error)} == case["error"]
