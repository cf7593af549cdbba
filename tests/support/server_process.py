"""Runs the real adaptpool-server for a test or a benchmark."""

import os
import re
import signal
import subprocess
import tempfile
import time
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD_DIR = ROOT / os.environ.get("ADAPTPOOL_BUILD_DIR", "build")
ADAPTPOOL_BIN = BUILD_DIR / "bin" / "adaptpool"
SERVER_BIN = BUILD_DIR / "bin" / "adaptpool-server"

# Only a hung server waits this long, however loaded the machine is.
PATIENCE_SECONDS = 60


class ServerProcess:
    """A server that is ready when the constructor returns, and stops at the end of a `with`.

    It listens on a free loopback port unless the flags or `env` say where. `env` is added to this
    process's environment, less its ADAPTPOOL_* settings. `under` is a command that executes it.
    """

    def __init__(
        self, *flags: object, env: Mapping[str, str] | None = None, under: Sequence[str] = ()
    ) -> None:
        args = [str(flag) for flag in flags]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("ADAPTPOOL_")}
        environment.update(env or {})
        listeners = sum(arg.partition("=")[0] == "--listen" for arg in args)
        if not listeners and "ADAPTPOOL_LISTEN" not in environment:
            args += ["--listen", "127.0.0.1:0"]

        # A file, since a pipe that nobody reads would block the server.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._log.close)
        self.process = subprocess.Popen(
            [*under, SERVER_BIN, *args], env=environment, stdout=self._log, stderr=self._log
        )
        try:
            self.addresses = self._await_listeners(max(listeners, 1))
        except BaseException:
            self.stop(signal.SIGKILL)
            raise
        self.address = self.addresses[0]
        self.http_address = next(iter(self._announced("HTTP")), None)
        self.metrics_address = next(iter(self._announced("metrics")), None)
        self.health_address = next(iter(self._announced("health")), None)

    def log(self) -> str:
        """Everything that the server has printed so far."""
        # pread leaves alone the file offset that the server shares.
        fd = self._log.fileno()
        return os.pread(fd, os.fstat(fd).st_size, 0).decode(errors="replace")

    def stop(self, signal_number: int = signal.SIGTERM) -> int:
        """Signals the server if it still runs, and returns its exit status."""
        self.process.send_signal(signal_number)
        try:
            return self.process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
            raise

    def __enter__(self) -> "ServerProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        # A fault after the last reply would otherwise fail no test.
        assert "Sanitizer:" not in self.log(), self.log()

    def _announced(self, what: str) -> list[str]:
        return re.findall(rf'\b{what} on ([^\s"]+)(?=.*\n)', self.log())

    def _await_listeners(self, count: int) -> list[str]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while len(addresses := self._announced("listening")) < count:
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the server did not start:\n{self.log()}")
            time.sleep(0.005)
        return addresses
