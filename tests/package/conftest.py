import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support.processes import run


@pytest.fixture
def root():
    """A minimal Debian 12 of the test's own."""
    with tempfile.TemporaryDirectory() as folder:
        run("cp", "--archive", f"{os.environ['DEBIAN_ROOT']}/.", folder)
        for network_file in ("etc/hosts", "etc/resolv.conf"):
            shutil.copy(f"/{network_file}", Path(folder, network_file))
        yield Path(folder)
