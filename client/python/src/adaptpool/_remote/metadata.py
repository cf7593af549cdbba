"""The headers that a caller adds to its RPCs. A value may be a secret, so no error shows one."""

import re
from collections.abc import Mapping
from typing import TypeAlias

from adaptpool._errors import InvalidArgumentError
from adaptpool._request import Metadata

Pairs: TypeAlias = tuple[tuple[str, str | bytes], ...]


def merge(pairs: Pairs, metadata: Metadata | Pairs | None) -> Pairs:
    """Checks `metadata`, whose entries replace those of `pairs` with the same key in any case."""
    if not metadata:
        return pairs
    if not isinstance(metadata, Mapping | tuple | list):
        raise InvalidArgumentError("metadata must be a dict of headers")
    merged = dict(pairs)
    for key, value in dict(metadata).items():
        if not (isinstance(key, str) and re.fullmatch(r"[\w.-]+", key, re.ASCII)):
            raise InvalidArgumentError("a key of metadata may hold only letters, digits and ._-")
        is_binary = key.lower().endswith("-bin")
        is_text = isinstance(value, str) and value.isascii() and value.isprintable()
        if not (isinstance(value, bytes) if is_binary else is_text):
            kind = "bytes" if is_binary else "printable ASCII, with no line break"
            raise InvalidArgumentError(f"metadata[{key!r}] must be {kind}")
        merged[key.lower()] = value
    return tuple(merged.items())
