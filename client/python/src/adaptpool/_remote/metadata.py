"""The headers that a caller adds to its RPCs. A value may be a secret, so no error shows one."""

import re
from multiprocessing.reduction import ForkingPickler
from typing import Any, TypeAlias

from adaptpool._errors import InvalidArgumentError
from adaptpool._request import Metadata

Pairs: TypeAlias = tuple[tuple[str, str | bytes], ...]


class Unsaved(Pairs):
    """A client's headers. Any pickle but multiprocessing's may end up in a file, and has none."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Unsaved, ()

    def __deepcopy__(self, memo: Any) -> "Unsaved":
        return self


ForkingPickler.register(Unsaved, lambda pairs: (Unsaved, (tuple(pairs),)))


def merge(pairs: Pairs, metadata: Metadata | Pairs | None) -> Pairs:
    """Checks `metadata`, whose entries replace those of `pairs` with the same key in any case."""
    if not metadata:
        return tuple(pairs)
    try:
        merged, given = dict(pairs), dict(metadata)
    except (TypeError, ValueError):
        raise InvalidArgumentError("metadata must be a dict of headers") from None
    for key, value in given.items():
        if not (isinstance(key, str) and re.fullmatch(r"[\w.-]+", key, re.ASCII)):
            raise InvalidArgumentError("a key of metadata may hold only letters, digits and ._-")
        is_binary = key.lower().endswith("-bin")
        if key.lower().startswith("grpc-") and not is_binary:  # gRPC would drop it, or obey it.
            raise InvalidArgumentError(f"metadata[{key!r}] is gRPC's own")
        is_text = isinstance(value, str) and value.isascii() and value.isprintable()
        if not (isinstance(value, bytes) if is_binary else is_text):
            kind = "bytes" if is_binary else "printable ASCII, with no line break"
            raise InvalidArgumentError(f"metadata[{key!r}] must be {kind}")
        merged[key.lower()] = value
    return tuple(merged.items())
