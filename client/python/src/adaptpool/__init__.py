"""Adaptive pooling, in this process or on an adaptpool server.

y, i = adaptpool.adaptive_max_pool2d(x, (5, 7), return_indices=True)
y, i = adaptpool.Client("127.0.0.1:50051").adaptive_max_pool2d(x, (5, 7), return_indices=True)
"""

from typing import TYPE_CHECKING

from adaptpool import nn
from adaptpool._dispatch import pool
from adaptpool._errors import (
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
    UnavailableError,
)
from adaptpool._functions import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
    segment_pool,
)
from adaptpool._local import explain, get_num_threads, set_num_threads
from adaptpool._pyramid import pyramid
from adaptpool._reports import AxisExplanation, FixedPool, Limits, Recipe, ServerInfo
from adaptpool._request import File, Request, Result
from adaptpool._spec import Spec

if TYPE_CHECKING:
    from adaptpool._client import AsyncClient, Client
else:

    def __getattr__(name: str) -> type:
        """The clients are imported on first use, and gRPC with them."""
        if name not in ("AsyncClient", "Client"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from adaptpool import _client

        return getattr(_client, name)

    def __dir__() -> list[str]:
        return list({*globals(), *__all__})


__all__ = [
    "AsyncClient",
    "AxisExplanation",
    "Client",
    "DeadlineExceededError",
    "Error",
    "FailedPreconditionError",
    "File",
    "FixedPool",
    "InvalidArgumentError",
    "Limits",
    "NotFoundError",
    "Recipe",
    "Request",
    "ResourceExhaustedError",
    "Result",
    "ServerInfo",
    "Spec",
    "UnavailableError",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "explain",
    "get_num_threads",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "nn",
    "pool",
    "pyramid",
    "segment_pool",
    "set_num_threads",
]
