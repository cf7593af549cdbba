"""The exceptions of a failed call.

Each is built from its message alone, so that it survives pickling and a DataLoader's re-raise.
"""

import grpc


class Error(Exception):
    """A call failed. `code` is its gRPC status, and the text is the server's message."""

    code: grpc.StatusCode = grpc.StatusCode.UNKNOWN


class InvalidArgumentError(Error, ValueError):
    """The request is wrong."""

    code = grpc.StatusCode.INVALID_ARGUMENT


class ResourceExhaustedError(Error):
    """The job is above a limit of the server. Sending it again does not help."""

    code = grpc.StatusCode.RESOURCE_EXHAUSTED


class UnavailableError(Error, ConnectionError):
    """No server could be reached, or all stayed busy for as long as the client retried."""

    code = grpc.StatusCode.UNAVAILABLE


class DeadlineExceededError(Error, TimeoutError):
    """The call's timeout passed."""

    code = grpc.StatusCode.DEADLINE_EXCEEDED


_KINDS = {
    kind.code: kind
    for kind in (
        InvalidArgumentError,
        ResourceExhaustedError,
        UnavailableError,
        DeadlineExceededError,
    )
}


def from_status(code: grpc.StatusCode, message: str | None) -> Error:
    error = _KINDS.get(code, Error)(message or code.name)
    error.code = code
    return error
