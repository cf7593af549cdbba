"""Looks at a running server from outside: its metrics, and what the kernel knows of it."""

import re
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

from tests.support.server_process import PATIENCE_SECONDS, ServerProcess

WITH_METRICS = ("--metrics-listen", "127.0.0.1:0")
BUDGET_USED = "adaptpool_memory_budget_used_bytes"
CALLS_IN_PROGRESS = "adaptpool_calls_in_progress"
CALLS_WAITING = "adaptpool_calls_waiting"


def scrape(server: ServerProcess) -> dict[str, float]:
    """Each sample by its series, written as the server writes it: 'name{label="value"}'."""
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(f"http://{server.metrics_address}/metrics") as page:
        lines = page.read().decode().splitlines()
    samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
    return {series: float(value) for series, _, value in samples}


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


def wait_for_metric(server: ServerProcess, series: str, value: float) -> None:
    wait_until(lambda: scrape(server).get(series) == value)


def wait_until_reserved(server: ServerProcess) -> None:
    wait_until(lambda: scrape(server)[BUDGET_USED] > 0)


def wait_until_idle(server: ServerProcess) -> None:
    """Returns once no call is in progress and the whole budget is free."""
    wait_for_metric(server, CALLS_IN_PROGRESS, 0)
    wait_for_metric(server, BUDGET_USED, 0)


def memory_mib(server: ServerProcess, field: str) -> float:
    """VmRSS is the resident size now, and VmHWM its peak."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) / 1024


def open_descriptors(server: ServerProcess) -> int:
    return len(list(Path(f"/proc/{server.process.pid}/fd").iterdir()))
