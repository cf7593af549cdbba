"""What a call takes and gives, wherever it runs."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NoReturn, TypeAlias, TypeVar

from adaptpool._errors import InvalidArgumentError
from adaptpool._spec import Spec

ArrayT = TypeVar("ArrayT")
Metadata: TypeAlias = Mapping[str, str | bytes]

# A longer timeout is none: grpcio takes a deadline that it cannot count to as already passed.
_LONGEST_TIMEOUT_SECONDS = 365 * 24 * 3600


@dataclass(frozen=True)
class File:
    """An input that a server reads for itself. Its results are NumPy arrays.

    Attributes:
        name: `NAME/path` of a .npy, .npz or .safetensors file in the server's `--source NAME=DIR`.
        member: The tensor's name in an archive that holds several.
    """

    name: str | os.PathLike[str]
    member: str | None = None

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise InvalidArgumentError(f"{self} can only be the input of a call to a server")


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
