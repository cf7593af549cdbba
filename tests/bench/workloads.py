"""The jobs of the .tsv files, whose shapes are in storage order."""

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
    def axis(self):
        """The first pooled axis."""
        return len(self.shape) - len(self.size) - self.channels_last

    @property
    def lengths(self):
        return self.shape[self.axis : self.axis + len(self.size)]

    @property
    def output_size(self):
        return tuple(size or length for size, length in zip(self.size, self.lengths, strict=True))

    @property
    def input_bytes(self):
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def random_input(self):
        values = np.random.default_rng(0).random(self.shape, np.float32)
        return (values * 127 if "int" in self.dtype else values).astype(self.dtype)


def load_workloads(file_name="workloads.tsv"):
    with Path(__file__).with_name(file_name).open(newline="") as file:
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
