"""The jobs of workloads.tsv, whose shapes are in storage order."""

import csv
import math
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes  # noqa: F401  (It teaches NumPy the name "bfloat16".)
import numpy as np


@dataclass(frozen=True)
class Workload:
    name: str
    op: str
    dtype: str
    channels_last: bool
    shape: tuple[int, ...]
    size: tuple[int | None, ...]
    indices: bool

    @property
    def input_bytes(self):
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def random_input(self):
        values = np.random.default_rng(0).random(self.shape, np.float32)
        return (values * 127 if "int" in self.dtype else values).astype(self.dtype)


def load_workloads():
    with Path(__file__).with_name("workloads.tsv").open(newline="") as file:
        return [
            Workload(
                name=row["name"],
                op=row["op"],
                dtype=row["dtype"],
                channels_last=row["layout"] == "last",
                shape=tuple(map(int, row["shape"].split(","))),
                size=tuple(None if n == "none" else int(n) for n in row["size"].split(",")),
                indices=row["indices"] == "yes",
            )
            for row in csv.DictReader(file, delimiter="\t")
        ]
