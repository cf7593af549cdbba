"""Making input folders, and looking into output folders."""

import os
from pathlib import Path

import numpy as np

from tests.client.cli.reference import random

X = random(2, 8, 9)
RECORD = f".adaptpool-outputs-{os.geteuid()}"


def put(*paths, array=X):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            np.save(file, array)


def files_in(folder):
    """All files below a folder but the records."""
    paths = [p for p in Path(folder).rglob("*") if not p.is_dir() and p.name != RECORD]
    return sorted(str(path.relative_to(folder)) for path in paths)


def contents(folder):
    return {name: Path(folder, name).read_bytes() for name in files_in(folder)}
