"""Runs the Python, Go or TypeScript client in a process of its own, so that one test fits all.

A driver's argument is a JSON object of the Python client's options. It prints `ready`, and then
answers each line of JSON with one:

- `{}` calls GetInfo, and `value` is the server's `max_calls`.
- `{"shape": ..., "output_size": ..., "items": N}` averages a float32 tensor whose element `i` is
  `i % 251`: alone if N is 0, or else N times in a batch. `value` is the sum of the outputs, and
  `seconds` is the call's time.

With the option `empty`, Python and Go make that tensor in the client's memory.

Each answer has a gRPC `code`, and a `message` if it failed.
"""

import functools
import json
import os
import subprocess
import sys
from dataclasses import dataclass

import grpc

from tests.support.processes import run
from tests.support.server_process import BUILD_DIR, ROOT

TOOLCHAINS = {"python": sys.executable, "go": "go", "node": "npm"}
PYTHON_PATH = {"PYTHONPATH": str(ROOT / "client/python/src")}
CODES = {code.value[0]: code.name for code in grpc.StatusCode}


@functools.cache
def build(language):
    """Builds a client and its driver, and returns the driver's command."""
    folder = ROOT / "tests/client" / language
    if language == "go":
        program = BUILD_DIR / "tests/bin/go_driver"
        # Several of pytest's workers may build it at once.
        run("flock", folder, "go", "build", "-o", program, "./driver", cwd=folder)
        return [program]
    if language == "node":
        run(ROOT / "scripts/build-node")
        return ["node", folder / "driver.mjs"]
    return [sys.executable, folder / "driver.py"]


@dataclass
class Reply:
    code: str
    message: str = ""
    value: float = 0
    seconds: float = 0


class Driver:
    """A client that lives until the end of a `with`. RuntimeError if it refuses its options."""

    def __init__(self, language, target, env=None, **options):
        self._process = subprocess.Popen(
            [*build(language), json.dumps({"target": target, **options}, default=str)],
            env=os.environ | PYTHON_PATH | (env or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.pid = self._process.pid
        self._read_line()

    def get_info(self):
        self._send({})
        return self.finish()

    def start_pool(self, shape=(1, 4), output_size=(1,), items=0):
        self._send({"shape": shape, "output_size": output_size, "items": items})

    def finish(self):
        reply = json.loads(self._read_line())
        return Reply(**reply | {"code": CODES[reply["code"]]})

    def pool(self, *args, **kwargs):
        self.start_pool(*args, **kwargs)
        return self.finish()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def _send(self, command):
        print(json.dumps(command), file=self._process.stdin, flush=True)

    def _read_line(self):
        if line := self._process.stdout.readline():
            return line
        raise RuntimeError(self._process.communicate()[1])
