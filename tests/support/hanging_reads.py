"""Makes a real server's reads hang, as on a mount that has gone away."""

import os
from pathlib import Path

from tests.support.observe import wait_until
from tests.support.processes import run


def build_preload(compiler, folder):
    """Gives the environment of a server that obeys `Hang`."""
    library = folder / "hanging_reads.so"
    run(compiler, "-shared", "-fPIC", "-o", library, Path(__file__).with_suffix(".cc"))
    asan = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return {"LD_PRELOAD": str(library), "ASAN_OPTIONS": asan}


class Hang:
    """The reads of a file hang once they go past `offset`, until `end`."""

    def __init__(self, path, offset):
        self._marker = path.with_name(path.name + ".hang")
        self._marker.write_text(str(offset))

    def readers(self):
        """How many reads have started to hang."""
        return self._marker.read_text().count(".")

    def await_readers(self, count):
        wait_until(lambda: self.readers() == count)

    def end(self):
        self._marker.unlink()
