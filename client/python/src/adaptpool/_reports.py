"""The answers of `explain` and `get_info`. The .proto describes each field."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from adaptpool.v1 import pooling_pb2 as pb

_T = TypeVar("_T")


@dataclass(frozen=True)
class FixedPool:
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
    version: str
    simd_target: str
    limits: Limits
    shared_memory: bool


def _copy(kind: type[_T], message: Any, **given: Any) -> _T:
    names = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: getattr(message, name) for name in names} | given)


def decode_axis(axis: "pb.AxisExplanation") -> AxisExplanation:
    first_wrong = axis.recipe.first_wrong if axis.recipe.HasField("first_wrong") else None
    recipe = _copy(Recipe, axis.recipe, first_wrong=first_wrong)
    return _copy(
        AxisExplanation,
        axis,
        windows=[(window.start, window.end) for window in axis.windows],
        fixed=_copy(FixedPool, axis.fixed) if axis.HasField("fixed") else None,
        recipe=recipe if axis.HasField("recipe") else None,
    )


def decode_info(info: "pb.GetInfoResponse") -> ServerInfo:
    return _copy(ServerInfo, info, limits=_copy(Limits, info.limits))
