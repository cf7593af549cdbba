"""The answers of `explain` and `get_info`. The .proto describes each field."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FixedPool:
    """The arguments of a fixed pool on one axis. A mean must not count its padding."""

    kernel: int
    stride: int
    padding: int


@dataclass(frozen=True)
class Recipe:
    """The fixed pool often given as the equal of an adaptive one, and where it first is not."""

    kernel: int
    stride: int
    exact: bool
    first_wrong: int | None


@dataclass(frozen=True)
class AxisExplanation:
    """An axis's first windows as (start, end), and the fixed pool that has the very same ones."""

    input_size: int
    output_size: int
    windows: list[tuple[int, int]]
    truncated: bool
    fixed: FixedPool | None
    recipe: Recipe | None


@dataclass(frozen=True)
class Limits:
    """Each limit has the name of the server's flag that sets it."""

    threads: int
    memory_budget: int
    max_message_size: int
    max_calls: int
    max_work: int
    max_shared_regions: int
    max_shared_memory: int


@dataclass(frozen=True)
class ServerInfo:
    """What `Client.get_info` gives. `sources` names the folders in which a `File` may lie."""

    version: str
    simd_target: str
    limits: Limits
    shared_memory: bool
    sources: list[str]
