"""A pooling request as bytes to send, and its reply as arrays.

A generated message copies a tensor in, and again to serialize it. So the fields that hold the
input are framed here, around views of the caller's memory, and joined in one copy.
"""

import copy
import functools
import math
import os
from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from adaptpool import _errors
from adaptpool._arrays import STORAGE, Array
from adaptpool._axis_order import inverse, memory_order, pooled_axes, transpose_spec
from adaptpool._masked_arrays import MaskedJob
from adaptpool._request import Request, Result
from adaptpool._spec import ConstantSpec, Fields, check_specs
from adaptpool.v1 import pooling_pb2 as pb

_Parts: TypeAlias = list[bytes | memoryview]

# More than the tags and lengths that go around one input.
FRAMING_BYTES = 32
# Of each output in shared memory.
_ALIGNMENT = 64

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


class _Header:
    """A request without its input's elements. It is immutable."""

    def __init__(
        self, specs: list[Fields], dtype: str, shape: tuple[int, ...], name: str | None
    ) -> None:
        self.specs, self.name = specs, name
        self._dtype, self._shape = dtype, shape
        self._info = pb.Tensor(dtype=_DTYPES[dtype], shape=shape).SerializeToString()
        self._rest = pb.PoolRequest(specs=map(_encode_spec, specs), name=name).SerializeToString()
        self.message_bytes = len(self._info) + len(self._rest) + FRAMING_BYTES

    def request(self, data: _Parts) -> _Parts:
        return [*_field(pb.PoolRequest.INPUT_FIELD_NUMBER, [self._info, *data]), self._rest]

    @functools.cached_property
    def memory_request(self) -> bytes:
        """A MemoryRequest with only its header."""
        return b"".join(_field(pb.MemoryRequest.HEADER_FIELD_NUMBER, self.request([])))

    @functools.cached_property
    def item_bytes(self) -> int:
        """The server pools a piece of the input in place if it is a multiple of this."""
        pooled = pooled_axes(self.specs, len(self._shape))
        elements = math.prod(self._shape[pooled.start :]) if pooled else 1
        return STORAGE[self._dtype].itemsize * max(1, elements)


# Checking and encoding take as long as the rest of a small call in shared memory.
@functools.lru_cache(maxsize=256)
def _kept_header(
    spec: ConstantSpec, dtype: str, shape: tuple[int, ...], name: str | None
) -> _Header:
    return _Header(check_specs(spec, shape), dtype, shape, name)


class Job:
    """A request whose specs are encoded. Its input is read each time that it is sent."""

    masked: MaskedJob | None = None
    # Set if `input` is a transposition of the caller's: the way back.
    inverse_order: list[int] | None = None
    # Why a stored input could not be read. gRPC would only log that.
    read_error: Exception | None = None

    def __init__(self, request: Request[Any]) -> None:
        try:
            self.input = Array(request.input, "input")
            self.header = self._encode(request)
        except (TypeError, ValueError) as error:
            raise _errors.malformed(error) from None
        self.input_bytes = self.input.nbytes

    @property
    def message_bytes(self) -> int:
        return self.input_bytes + self.header.message_bytes

    def _encode(self, request: Request[Any]) -> _Header:
        rest = self.input.dtype, self.input.shape, _encode_name(request.name)
        if self.input.masked is None and type(request.specs) is ConstantSpec:
            return _kept_header(request.specs, *rest)
        specs = check_specs(request.specs, self.input.shape)
        if self.input.masked is not None:
            self.masked = MaskedJob(self.input, specs)
        return _Header(self.masked.specs if self.masked else specs, *rest)

    def in_memory_order(self) -> "Job | None":
        """The same job on a transposition of the input that is dense, if there is one."""
        bits, specs = self.input.bits, self.header.specs
        pooled = pooled_axes(specs, bits.ndim)
        # Only the server checks a mask's shape, without which it cannot be transposed.
        if not pooled or any("mask" in spec for spec in specs):
            return None
        order = memory_order(bits.shape, bits.strides, pooled, specs)
        job = copy.copy(self)
        job.input = copy.copy(self.input)
        job.input.bits = bits.transpose(order)
        job.inverse_order = inverse(order)
        specs = [transpose_spec(spec, pooled, order) for spec in specs]
        job.header = _Header(specs, job.input.dtype, job.input.shape, self.header.name)
        return job if job.input.bits.flags.c_contiguous else None

    def parts(self) -> _Parts:
        """The parts of a PoolRequest."""
        return self.header.request(_field(pb.Tensor.DATA_FIELD_NUMBER, [self.input.data()]))

    def stream(self, chunk_bytes: int) -> Iterator[bytes]:
        """The PoolStreamRequests."""
        yield b"".join(_field(pb.PoolStreamRequest.HEADER_FIELD_NUMBER, self.header.request([])))
        try:
            for chunk in self.input.chunks(chunk_bytes):
                yield b"".join(_field(pb.PoolStreamRequest.CHUNK_FIELD_NUMBER, [chunk]))
        except Exception as error:
            self.read_error = error  # The stream ends short, which the server refuses.


def encode_batch(jobs: Iterable[Job]) -> bytes:
    number = pb.PoolBatchRequest.REQUESTS_FIELD_NUMBER
    return b"".join(part for job in jobs for part in _field(number, job.parts()))


class Reply:
    """A job's results, filled from one response or from a stream's messages."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._input = job.input
        self._masked = job.masked
        self._inverse_order = job.inverse_order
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
        try:
            for part in map(pb.PoolStreamResponse.FromString, messages):
                if part.HasField("header"):
                    self.read_response(part.header)
                else:
                    self._fill(part.chunk)
        finally:
            if self._job.read_error:
                raise self._job.read_error from None
        return self

    def read_shared(self, header: pb.PoolResponse, outputs: NDArray[np.uint8]) -> "Reply":
        offset = 0
        for memory in self.read_response(header)._unfilled:
            np.copyto(np.asarray(memory), outputs[offset : offset + len(memory)])
            offset += len(memory) + -len(memory) % _ALIGNMENT
        self._unfilled = []
        return self

    def results(self) -> list[Result[Any]]:
        if self._unfilled or not self._results:
            raise _errors.from_status("INTERNAL", "the reply is short of its shapes")
        results = [Result(*starmap(self._make_result, tensors)) for tensors in self._results]
        return self._masked.mask_results(results) if self._masked else results

    def _make_result(self, bits: NDArray[Any], dtype: str) -> Any:
        order = self._inverse_order
        return self._input.make_result(bits.transpose(order) if order else bits, dtype)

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
