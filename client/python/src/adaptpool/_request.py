"""A pooling request as bytes to send, and its reply as arrays.

A generated message copies a tensor in, and again to serialize it. So the fields that hold the
input are framed here, around views of the caller's memory, and joined in one copy.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

import grpc

from adaptpool import _errors
from adaptpool._arrays import Array
from adaptpool._spec import Spec, encode_spec
from adaptpool.v1 import pooling_pb2 as pb

ArrayT = TypeVar("ArrayT")
_Parts: TypeAlias = list[bytes | memoryview]

# More than the tags and lengths that go around one input.
FRAMING_BYTES = 32


@dataclass(frozen=True, eq=False)
class Request(Generic[ArrayT]):
    """One item of a batch. `name` labels it in the server's log."""

    input: ArrayT
    specs: Spec | Sequence[Spec]
    name: str | os.PathLike[str] | None = None


@dataclass(frozen=True, eq=False)
class Result(Generic[ArrayT]):
    """What one spec gives. `indices` is None unless the spec asks for them."""

    output: ArrayT
    indices: ArrayT | None = None


def _field(number: int, parts: _Parts) -> _Parts:
    """Frames `parts` as the length-delimited field `number`, which is below 16."""
    prefix = bytearray([number << 3 | 2])
    length = sum(map(len, parts))
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    prefix.append(length)
    return [bytes(prefix), *parts]


def _encode_name(name: str | os.PathLike[str] | None) -> str | None:
    """A request's name must be UTF-8, which a path need not be."""
    return None if name is None else os.fsdecode(name).encode(errors="backslashreplace").decode()


class Job:
    """A request whose specs are encoded. Its input is read each time that it is sent."""

    def __init__(self, request: Request[Any]) -> None:
        try:
            self._prepare(request)
        except _errors.InvalidArgumentError:
            raise
        except (TypeError, ValueError) as error:
            raise _errors.InvalidArgumentError(f"the request is malformed: {error}") from error

    def _prepare(self, request: Request[Any]) -> None:
        self.input = Array(request.input, "input")
        specs = [request.specs] if isinstance(request.specs, Spec) else request.specs
        self._info = pb.Tensor(dtype=self.input.dtype, shape=self.input.shape).SerializeToString()
        self._rest = pb.PoolRequest(
            specs=[
                encode_spec(spec, self.input.shape, f"specs[{i}]") for i, spec in enumerate(specs)
            ],
            name=_encode_name(request.name),
        ).SerializeToString()
        self.message_bytes = self.input.nbytes + len(self._info) + len(self._rest) + FRAMING_BYTES

    def _request(self, data: _Parts) -> _Parts:
        return [*_field(pb.PoolRequest.INPUT_FIELD_NUMBER, [self._info, *data]), self._rest]

    def parts(self) -> _Parts:
        """The parts of a PoolRequest."""
        return self._request(_field(pb.Tensor.DATA_FIELD_NUMBER, [self.input.data()]))

    def stream(self, chunk_bytes: int) -> Iterator[bytes]:
        """The PoolStreamRequests."""
        yield b"".join(_field(pb.PoolStreamRequest.HEADER_FIELD_NUMBER, self._request([])))
        for chunk in self.input.chunks(chunk_bytes):
            yield b"".join(_field(pb.PoolStreamRequest.CHUNK_FIELD_NUMBER, [chunk]))


def encode_batch(jobs: Iterable[Job]) -> bytes:
    number = pb.PoolBatchRequest.REQUESTS_FIELD_NUMBER
    return b"".join(part for job in jobs for part in _field(number, job.parts()))


class Reply:
    """A job's results, filled from one response or from a stream's messages."""

    def __init__(self, job: Job) -> None:
        self._input = job.input
        self._results: list[Result[Any]] = []
        self._unfilled: list[memoryview] = []

    def read_response(self, response: pb.PoolResponse) -> "Reply":
        self._results = [
            Result(
                self._read_tensor(result.output),
                self._read_tensor(result.indices) if result.HasField("indices") else None,
            )
            for result in response.results
        ]
        return self

    def read_stream(self, messages: Iterable[bytes]) -> "Reply":
        for part in map(pb.PoolStreamResponse.FromString, messages):
            if part.HasField("header"):
                self.read_response(part.header)
            else:
                self._fill(part.chunk)
        return self

    def results(self) -> list[Result[Any]]:
        if self._unfilled or not self._results:
            raise _errors.from_status(grpc.StatusCode.INTERNAL, "the reply is short of its shapes")
        return self._results

    def _read_tensor(self, tensor: pb.Tensor) -> Any:
        array, memory = self._input.allocate_like(tensor)
        if len(memory):
            self._unfilled.append(memory)
        self._fill(tensor.data)
        return array

    def _fill(self, chunk: bytes) -> None:
        if not chunk:
            return
        if not self._unfilled or len(chunk) > len(self._unfilled[0]):
            raise _errors.from_status(grpc.StatusCode.INTERNAL, "the reply overruns its shapes")
        memory = self._unfilled[0]
        memory[: len(chunk)] = chunk
        self._unfilled[:1] = [memory[len(chunk) :]] if len(chunk) < len(memory) else []
