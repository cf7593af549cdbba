"""The Python client of an adaptpool server.

client = adaptpool.Client("127.0.0.1:50051")
y, i = client.adaptive_max_pool2d(x, (5, 7), return_indices=True)
"""

from adaptpool import nn
from adaptpool._client import AsyncClient, Client
from adaptpool._errors import (
    DeadlineExceededError,
    Error,
    InvalidArgumentError,
    ResourceExhaustedError,
    UnavailableError,
)
from adaptpool._reports import AxisExplanation, FixedPool, Limits, Recipe, ServerInfo
from adaptpool._request import Request, Result
from adaptpool._spec import Spec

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
    "nn",
]
