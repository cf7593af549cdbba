"""Makes a real server hang."""

import contextlib
import os
import signal


@contextlib.contextmanager
def frozen(server):
    server.process.send_signal(signal.SIGSTOP)
    # The server's threads may go on answering for a moment after the signal is sent.
    os.waitpid(server.process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)
