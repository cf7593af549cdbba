"""A client that stops dead in the middle of a large reply, as one under a debugger does."""

import contextlib
import multiprocessing
import os
import signal

import numpy as np

from tests.support.plain_client import OpenStream, chunks, connect, max_header


def read_then_freeze(address):
    stream = OpenStream(connect(address), max_header((1,), 1 << 25))
    stream.send(*chunks(np.float32([1]).tobytes()))
    stream.close()
    # By now the flow-control window is wider than the socket's buffer.
    for _ in range(20):
        next(stream.replies)
    os.kill(os.getpid(), signal.SIGSTOP)


@contextlib.contextmanager
def frozen_reader(server):
    spawn = multiprocessing.get_context("spawn")
    client = spawn.Process(target=read_then_freeze, args=[server.address])
    client.start()
    try:
        assert os.WIFSTOPPED(os.waitpid(client.pid, os.WUNTRACED)[1])
        yield
    finally:
        client.kill()
        client.join()
