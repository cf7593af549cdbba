"""A pooling request as bytes to send, and its reply as arrays.

A generated message copies a tensor in, and again to serialize it. So the fields that hold the
input are framed here, around views of the caller's memory, and joined in one copy.
"""

import os
from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from adaptpool import _errors
from adaptpool._arrays import STORAGE, Array
from adaptpool._masked_arrays import MaskedJob
from adaptpool._request import Request, Result
from adaptpool._spec import Fields, check_specs
from adaptpool.v1 import pooling_pb2 as pb

_Parts: TypeAlias = list[bytes | memoryview]

# More than the tags and lengths that go around one input.
FRAMING_BYTES = 32

_DTYPES = {name: getattr(pb, f"DTYPE_{name.upper()}") for name in STORAGE}
_DTYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}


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


def _encode_spec(fields: Fields) -> pb.Spec:
    tensors: Fields = {
        name: pb.Tensor(dtype=_DTYPES[array.dtype], shape=array.shape, data=bytes(array.data()))
        for name, array in fields.items()
        if isinstance(array, Array)
    }
    enums: Fields = {
        "reduction": f"REDUCTION_{fields['reduction'].upper()}",
        "index_dtype": _DTYPES[fields["index_dtype"]],
    }
    return pb.Spec(**fields | tensors | enums)


class Job:
    """A request whose specs are encoded. Its input is read each time that it is sent."""

    def __init__(self, request: Request[Any]) -> None:
        try:
            self._prepare(request)
        except (TypeError, ValueError) as error:
            raise _errors.malformed(error) from None

    def _prepare(self, request: Request[Any]) -> None:
        self.input = Array(request.input, "input")
        self.input_bytes = self.input.bits.nbytes
        info = pb.Tensor(dtype=_DTYPES[self.input.dtype], shape=self.input.shape)
        self._info = info.SerializeToString()
        specs = check_specs(request.specs, self.input.shape)
        self.masked = None if self.input.masked is None else MaskedJob(self.input, specs)
        self._rest = pb.PoolRequest(
            specs=map(_encode_spec, self.masked.specs if self.masked else specs),
            name=_encode_name(request.name),
        ).SerializeToString()
        self.message_bytes = self.input_bytes + len(self._info) + len(self._rest) + FRAMING_BYTES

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
        self._masked = job.masked
        # Each spec's output, then its indices if it has them, as bits and their dtype.
        self._results: list[list[tuple[NDArray[Any], str]]] = []
        self._unfilled: list[memoryview] = []

    def read_response(self, response: pb.PoolResponse) -> "Reply":
        self._results = [
            [self._read_tensor(result.output)]
            + ([self._read_tensor(result.indices)] if result.HasField("indices") else [])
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
            raise _errors.from_status("INTERNAL", "the reply is short of its shapes")
        results = [Result(*starmap(self._input.make_result, tensors)) for tensors in self._results]
        return self._masked.mask_results(results) if self._masked else results

    def _read_tensor(self, tensor: pb.Tensor) -> tuple[NDArray[Any], str]:
        dtype = _DTYPE_NAMES[tensor.dtype]
        bits = np.empty(tuple(tensor.shape), STORAGE[dtype])
        if bits.size:
            self._unfilled.append(bits.reshape(-1).view(np.uint8).data)
        self._fill(tensor.data)
        return bits, dtype

    def _fill(self, chunk: bytes) -> None:
        if not chunk:
            return
        if not self._unfilled or len(chunk) > len(self._unfilled[0]):
            raise _errors.from_status("INTERNAL", "the reply overruns its shapes")
        memory = self._unfilled[0]
        memory[: len(chunk)] = chunk
        self._unfilled[:1] = [memory[len(chunk) :]] if len(chunk) < len(memory) else []
