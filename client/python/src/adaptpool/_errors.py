"""The exceptions of a failed call.

Each is built from its message alone, so that it survives pickling and a DataLoader's re-raise.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import grpc


class Error(Exception):
    """A call failed. `code` is its gRPC status, and the text names the cause."""

    _code_name = "UNKNOWN"

    @property
    def code(self) -> "grpc.StatusCode":
        import grpc  # Only now, since it is slow to import.

        return grpc.StatusCode[self._code_name]


class InvalidArgumentError(Error, ValueError):
    """The request is wrong."""

    _code_name = "INVALID_ARGUMENT"


class NotFoundError(Error, FileNotFoundError):
    """The server's sources have no such `File`."""

    _code_name = "NOT_FOUND"


class FailedPreconditionError(Error):
    """A `File` is damaged, or changed while the server read it."""

    _code_name = "FAILED_PRECONDITION"


class ResourceExhaustedError(Error):
    """The job is above a limit of the server. Sending it again does not help."""

    _code_name = "RESOURCE_EXHAUSTED"


class UnavailableError(Error, ConnectionError):
    """No server could be reached, or all stayed busy for as long as the client retried."""

    _code_name = "UNAVAILABLE"


class DeadlineExceededError(Error, TimeoutError):
    """The call's timeout passed."""

    _code_name = "DEADLINE_EXCEEDED"


_KINDS = {kind._code_name: kind for kind in Error.__subclasses__()}


def from_status(code_name: str, message: str | None) -> Error:
    error = _KINDS.get(code_name, Error)(message or code_name)
    error._code_name = code_name
    return error


def malformed(error: TypeError | ValueError) -> InvalidArgumentError:
    """What to raise for whatever went wrong in reading a caller's arguments."""
    prefix = "" if isinstance(error, InvalidArgumentError) else "the request is malformed: "
    return InvalidArgumentError(f"{prefix}{error}")
