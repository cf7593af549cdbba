"""What a call takes and gives, wherever it runs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from adaptpool._spec import Spec

ArrayT = TypeVar("ArrayT")

# A longer timeout is none: grpcio takes a deadline that it cannot count to as already passed.
_LONGEST_TIMEOUT_SECONDS = 365 * 24 * 3600


@dataclass(frozen=True, eq=False)
class Request(Generic[ArrayT]):
    """One item of a batch. `name` labels it in the server's log."""

    input: ArrayT
    specs: Spec | Sequence[Spec]
    name: str | os.PathLike[str] | None = None


@dataclass(frozen=True, eq=False)
class Result(Generic[ArrayT]):
    """What one spec gives. `indices` and `counts` are None unless the spec asks for them."""

    output: ArrayT
    indices: ArrayT | None = None
    counts: ArrayT | None = None


def check_timeout(timeout: float | None) -> float | None:
    return None if timeout is None or timeout > _LONGEST_TIMEOUT_SECONDS else timeout
