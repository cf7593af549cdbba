"""Runs a Python program in a process of its own, for a test that changes or inspects one."""

import os
import sys
import textwrap

from tests.support.processes import run


def run_python(source, *args, **env):
    """Returns the words that it prints."""
    unset = ("ADAPTPOOL_SERVER", "OMP_NUM_THREADS")
    inherited = {name: value for name, value in os.environ.items() if name not in unset}
    return run(sys.executable, "-c", textwrap.dedent(source), *args, env=inherited | env).split()
