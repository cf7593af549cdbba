"""Adaptive pooling, in this process or on an adaptpool server.

y, i = adaptpool.adaptive_max_pool2d(x, (5, 7), return_indices=True)
y, i = adaptpool.Client("127.0.0.1:50051").adaptive_max_pool2d(x, (5, 7), return_indices=True)
"""

from typing import TYPE_CHECKING

from adaptpool import _functions, nn
from adaptpool._errors import (
    DeadlineExceededError,
    Error,
    InvalidArgumentError,
    ResourceExhaustedError,
    UnavailableError,
)
from adaptpool._functions import pool
from adaptpool._local import explain, get_num_threads, set_num_threads
from adaptpool._reports import AxisExplanation, FixedPool, Limits, Recipe, ServerInfo
from adaptpool._request import Request, Result
from adaptpool._spec import Spec

adaptive_max_pool1d: _functions.MaxPool = _functions.FUNCTIONS["max", 1]
adaptive_max_pool2d: _functions.MaxPool = _functions.FUNCTIONS["max", 2]
adaptive_max_pool3d: _functions.MaxPool = _functions.FUNCTIONS["max", 3]
adaptive_avg_pool1d: _functions.AvgPool = _functions.FUNCTIONS["avg", 1]
adaptive_avg_pool2d: _functions.AvgPool = _functions.FUNCTIONS["avg", 2]
adaptive_avg_pool3d: _functions.AvgPool = _functions.FUNCTIONS["avg", 3]

if TYPE_CHECKING:
    from adaptpool._client import AsyncClient, Client
else:

    def __getattr__(name: str) -> type:
        """The clients are imported on first use, and gRPC with them."""
        if name not in ("AsyncClient", "Client"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from adaptpool import _client

        return getattr(_client, name)


__all__ = [
    "AsyncClient",
    "AxisExplanation",
    "Client",
    "DeadlineExceededError",
    "Error",
    "FixedPool",
    "InvalidArgumentError",
    "Limits",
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
    "explain",
    "get_num_threads",
    "nn",
    "pool",
    "set_num_threads",
]
