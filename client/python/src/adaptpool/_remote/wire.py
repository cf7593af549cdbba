"""A pooling request as bytes to send, and its reply as arrays.

A generated message copies a tensor in, and again to serialize it. So the fields that hold the
input are framed here, around views of the caller's memory, and joined in one copy.
"""

import copy
import dataclasses
import functools
import marshal
import math
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import grpc
import numpy as np
from numpy.typing import NDArray

from adaptpool import _errors, _reports
from adaptpool._arrays import STORAGE, Array
from adaptpool._masked_arrays import MaskedJob
from adaptpool._remote.axis_order import dense_order, pooled_axes
from adaptpool._request import File, Request, Result
from adaptpool._spec import Fields, Spec, check_specs
from adaptpool.v1 import pooling_pb2 as pb

_Parts: TypeAlias = list[bytes | memoryview]

# More than the tags and lengths that go around one input.
FRAMING_BYTES = 32
# Of each output in shared memory.
_ALIGNMENT = 64

CODES = {code.value[0]: code.name for code in grpc.StatusCode}
_DTYPES = {name: getattr(pb, f"DTYPE_{name.upper()}") for name in STORAGE}
_DTYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_PLAIN_TYPES = {int, float, bool, str, type(None)}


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


def _encode_value(name: str, value: Any) -> Any:
    if isinstance(value, Array):
        return pb.Tensor(dtype=_DTYPES[value.dtype], shape=value.shape, data=bytes(value.data()))
    if isinstance(value, list) and isinstance(value[0], Array):
        return [_encode_value(name, array) for array in value]
    enum = pb.Spec.DESCRIPTOR.fields_by_name[name].enum_type
    return enum.values[0].name.replace("UNSPECIFIED", value.upper()) if enum else value


def _encode_spec(fields: Fields) -> pb.Spec:
    encoded = {name: _encode_value(name, value) for name, value in fields.items()}
    if isinstance(ignore := fields.get("ignore"), int):  # It is one only if a double would round.
        encoded["ignore_int64" if ignore < 2**63 else "ignore_uint64"] = encoded.pop("ignore")
    return pb.Spec(**encoded)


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


class _FileHeader(_Header):
    """A request that names its input, and so is complete."""

    def __init__(self, specs: list[Fields], file: File, name: str | None) -> None:
        super().__init__(specs, "uint8", (), name)
        named = pb.File(name=os.fsdecode(file.name), member=file.member)
        self._file = pb.PoolRequest(file=named).SerializeToString()
        self.message_bytes += len(self._file)

    def request(self, data: _Parts) -> _Parts:
        return [self._file, self._rest]


# Checking and encoding take as long as the rest of a small call in shared memory.
@functools.lru_cache(maxsize=256)
def _kept_header(spec: bytes, dtype: str, shape: tuple[int, ...], name: str | None) -> _Header:
    return _Header(check_specs(Spec(**marshal.loads(spec)), shape), dtype, shape, name)


def _is_plain(spec: Spec) -> bool:
    """Whether it is small, and `marshal` keeps all of it. An array would become mere bytes."""
    lists = [value for value in vars(spec).values() if type(value) not in _PLAIN_TYPES]
    return all(
        type(own) in (list, tuple) and len(own) < 9 and _PLAIN_TYPES.issuperset(map(type, own))
        for own in lists
    )


class Job:
    """A request whose specs are encoded. Its input is read each time that it is sent."""

    masked: MaskedJob | None = None
    # Set if `input` is a transposition of the caller's: the way back.
    inverse_order: NDArray[np.intp] | None = None
    # Why a stored input could not be read. gRPC would only log that.
    read_error: Exception | None = None

    def __init__(self, request: Request[Any]) -> None:
        if not isinstance(request, Request):
            raise _errors.InvalidArgumentError(
                f"a request is a {type(request).__name__}, but must be an adaptpool.Request"
            )
        self.is_file = isinstance(request.input, File)
        try:
            self.input = Array(np.empty(0) if self.is_file else request.input, "input")
            self.header = self._encode(request)
        except (TypeError, ValueError) as error:
            raise _errors.malformed(error) from None
        self.input_bytes = math.prod(self.input.shape) * self.input.bits.itemsize
        self.message_bytes = self.input_bytes + self.header.message_bytes

    def _encode(self, request: Request[Any]) -> _Header:
        name = _encode_name(request.name)
        if self.is_file:
            return _FileHeader(check_specs(request.specs, None), request.input, name)
        spec, rest = request.specs, (self.input.dtype, self.input.shape, name)
        if self.input.masked is None and isinstance(spec, Spec) and _is_plain(spec):
            return _kept_header(marshal.dumps(vars(spec), 2), *rest)
        specs = check_specs(request.specs, self.input.shape)
        if self.input.masked is not None:
            self.masked = MaskedJob(self.input, specs)
        return _Header(self.masked.specs if self.masked else specs, *rest)

    def in_memory_order(self) -> "Job | None":
        """The same job on a transposition of the input that is dense, if there is one."""
        if not (dense := dense_order(self.input.bits, self.header.specs)):
            return None
        job, (order, specs) = copy.copy(self), dense
        job.input = copy.copy(self.input)
        job.input.bits, job.inverse_order = self.input.bits.transpose(order), np.argsort(order)
        job.header = _Header(specs, job.input.dtype, job.input.shape, self.header.name)
        return job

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


def decode_report(kind: Any, message: Any) -> Any:
    """The dataclass `kind` of `_reports`, whose fields and their classes have the wire's names."""

    def read(name: str) -> Any:
        field, value = message.DESCRIPTOR.fields_by_name[name], getattr(message, name)
        if name == "windows":
            return [(window.start, window.end) for window in value]
        if name == "sources":
            return list(value)
        if (field.message_type or field.containing_oneof) and not message.HasField(name):
            return None
        inner = field.message_type and getattr(_reports, field.message_type.name)
        return decode_report(inner, value) if inner else value

    return kind(*(read(field.name) for field in dataclasses.fields(kind)))


class Reply:
    """A job's results, filled from one response or from a stream's messages."""

    def __init__(self, job: Job) -> None:
        self._job = job
        # For each spec, by their names, what makes the caller's arrays once their bits are filled.
        self._results: list[dict[str, Callable[[], Any]]] = []
        self._unfilled: list[memoryview] = []

    def read_response(self, response: pb.PoolResponse) -> "Reply":
        self._results = [
            {field.name: self._read_tensor(tensor) for field, tensor in result.ListFields()}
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
        results = [Result(**{name: make() for name, make in own.items()}) for own in self._results]
        return self._job.masked.mask_results(results) if self._job.masked else results

    def _read_tensor(self, tensor: pb.Tensor) -> Callable[[], Any]:
        dtype, order = _DTYPE_NAMES[tensor.dtype], self._job.inverse_order
        bits = np.empty(tuple(tensor.shape), STORAGE[dtype])
        if bits.size:
            self._unfilled.append(bits.reshape(-1).view(np.uint8).data)
        self._fill(tensor.data)
        view = bits if order is None else bits.transpose(order)
        return functools.partial(self._job.input.make_result, view, dtype)

    def _fill(self, chunk: bytes) -> None:
        if not chunk:
            return
        if not self._unfilled or len(chunk) > len(self._unfilled[0]):
            raise _errors.from_status("INTERNAL", "the reply overruns its shapes")
        memory = self._unfilled[0]
        memory[: len(chunk)] = chunk
        self._unfilled[:1] = [memory[len(chunk) :]] if len(chunk) < len(memory) else []
