"""Servers on a Unix socket, and the signs that a client shares memory with one."""

import contextlib
import os
from pathlib import Path

from tests.support.observe import WITH_METRICS, scrape
from tests.support.server_process import ServerProcess

REGIONS = "adaptpool_shared_regions"


def local_flags(folder: os.PathLike[str] | str) -> list[str]:
    return ["--listen", f"unix:{folder}/s", *WITH_METRICS]


def shared_calls(server: ServerProcess) -> float:
    return scrape(server).get('adaptpool_calls_total{code="OK",method="SharedMemory"}', 0)


def holdings(pid: int) -> dict[str, int]:
    """How many memfds, mappings of them and sockets a client's process has."""
    links = ""
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links += os.readlink(descriptor)
    return {
        "memfds": links.count("memfd:adaptpool"),
        "mappings": Path(f"/proc/{pid}/maps").read_text().count("memfd:adaptpool"),
        "sockets": links.count("socket:"),
    }
