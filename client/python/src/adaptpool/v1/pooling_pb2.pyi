from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Dtype(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DTYPE_UNSPECIFIED: _ClassVar[Dtype]
    DTYPE_FLOAT32: _ClassVar[Dtype]
    DTYPE_FLOAT64: _ClassVar[Dtype]
    DTYPE_FLOAT16: _ClassVar[Dtype]
    DTYPE_BFLOAT16: _ClassVar[Dtype]
    DTYPE_INT8: _ClassVar[Dtype]
    DTYPE_INT16: _ClassVar[Dtype]
    DTYPE_INT32: _ClassVar[Dtype]
    DTYPE_INT64: _ClassVar[Dtype]
    DTYPE_UINT8: _ClassVar[Dtype]
    DTYPE_UINT16: _ClassVar[Dtype]
    DTYPE_UINT32: _ClassVar[Dtype]
    DTYPE_UINT64: _ClassVar[Dtype]

class Reduction(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    REDUCTION_UNSPECIFIED: _ClassVar[Reduction]
    REDUCTION_MAX: _ClassVar[Reduction]
    REDUCTION_MIN: _ClassVar[Reduction]
    REDUCTION_AVG: _ClassVar[Reduction]
    REDUCTION_SUM: _ClassVar[Reduction]
    REDUCTION_MODE: _ClassVar[Reduction]
    REDUCTION_MEDIAN: _ClassVar[Reduction]

class WindowRule(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    WINDOW_RULE_UNSPECIFIED: _ClassVar[WindowRule]
    WINDOW_RULE_OVERLAP: _ClassVar[WindowRule]
    WINDOW_RULE_AREA: _ClassVar[WindowRule]
DTYPE_UNSPECIFIED: Dtype
DTYPE_FLOAT32: Dtype
DTYPE_FLOAT64: Dtype
DTYPE_FLOAT16: Dtype
DTYPE_BFLOAT16: Dtype
DTYPE_INT8: Dtype
DTYPE_INT16: Dtype
DTYPE_INT32: Dtype
DTYPE_INT64: Dtype
DTYPE_UINT8: Dtype
DTYPE_UINT16: Dtype
DTYPE_UINT32: Dtype
DTYPE_UINT64: Dtype
REDUCTION_UNSPECIFIED: Reduction
REDUCTION_MAX: Reduction
REDUCTION_MIN: Reduction
REDUCTION_AVG: Reduction
REDUCTION_SUM: Reduction
REDUCTION_MODE: Reduction
REDUCTION_MEDIAN: Reduction
WINDOW_RULE_UNSPECIFIED: WindowRule
WINDOW_RULE_OVERLAP: WindowRule
WINDOW_RULE_AREA: WindowRule

class Tensor(_message.Message):
    __slots__ = ("dtype", "shape", "data", "values")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    dtype: Dtype
    shape: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    values: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, dtype: _Optional[_Union[Dtype, str]] = ..., shape: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ..., values: _Optional[_Iterable[float]] = ...) -> None: ...

class Spec(_message.Message):
    __slots__ = ("reduction", "output_size", "axis", "return_indices", "index_dtype", "kernel", "stride", "padding", "count_padding", "lengths", "regions", "spatial_scale", "mask", "ignore", "ceil_mode", "dilation", "spans", "return_counts", "min_count", "ignore_int64", "ignore_uint64", "output_dtype", "windows", "weights")
    REDUCTION_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_SIZE_FIELD_NUMBER: _ClassVar[int]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    RETURN_INDICES_FIELD_NUMBER: _ClassVar[int]
    INDEX_DTYPE_FIELD_NUMBER: _ClassVar[int]
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    PADDING_FIELD_NUMBER: _ClassVar[int]
    COUNT_PADDING_FIELD_NUMBER: _ClassVar[int]
    LENGTHS_FIELD_NUMBER: _ClassVar[int]
    REGIONS_FIELD_NUMBER: _ClassVar[int]
    SPATIAL_SCALE_FIELD_NUMBER: _ClassVar[int]
    MASK_FIELD_NUMBER: _ClassVar[int]
    IGNORE_FIELD_NUMBER: _ClassVar[int]
    CEIL_MODE_FIELD_NUMBER: _ClassVar[int]
    DILATION_FIELD_NUMBER: _ClassVar[int]
    SPANS_FIELD_NUMBER: _ClassVar[int]
    RETURN_COUNTS_FIELD_NUMBER: _ClassVar[int]
    MIN_COUNT_FIELD_NUMBER: _ClassVar[int]
    IGNORE_INT64_FIELD_NUMBER: _ClassVar[int]
    IGNORE_UINT64_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_DTYPE_FIELD_NUMBER: _ClassVar[int]
    WINDOWS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    reduction: Reduction
    output_size: _containers.RepeatedScalarFieldContainer[int]
    axis: int
    return_indices: bool
    index_dtype: Dtype
    kernel: _containers.RepeatedScalarFieldContainer[int]
    stride: _containers.RepeatedScalarFieldContainer[int]
    padding: _containers.RepeatedScalarFieldContainer[int]
    count_padding: bool
    lengths: _containers.RepeatedScalarFieldContainer[int]
    regions: Tensor
    spatial_scale: float
    mask: Tensor
    ignore: float
    ceil_mode: bool
    dilation: _containers.RepeatedScalarFieldContainer[int]
    spans: _containers.RepeatedCompositeFieldContainer[Tensor]
    return_counts: bool
    min_count: int
    ignore_int64: int
    ignore_uint64: int
    output_dtype: Dtype
    windows: WindowRule
    weights: Tensor
    def __init__(self, reduction: _Optional[_Union[Reduction, str]] = ..., output_size: _Optional[_Iterable[int]] = ..., axis: _Optional[int] = ..., return_indices: bool = ..., index_dtype: _Optional[_Union[Dtype, str]] = ..., kernel: _Optional[_Iterable[int]] = ..., stride: _Optional[_Iterable[int]] = ..., padding: _Optional[_Iterable[int]] = ..., count_padding: bool = ..., lengths: _Optional[_Iterable[int]] = ..., regions: _Optional[_Union[Tensor, _Mapping]] = ..., spatial_scale: _Optional[float] = ..., mask: _Optional[_Union[Tensor, _Mapping]] = ..., ignore: _Optional[float] = ..., ceil_mode: bool = ..., dilation: _Optional[_Iterable[int]] = ..., spans: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ..., return_counts: bool = ..., min_count: _Optional[int] = ..., ignore_int64: _Optional[int] = ..., ignore_uint64: _Optional[int] = ..., output_dtype: _Optional[_Union[Dtype, str]] = ..., windows: _Optional[_Union[WindowRule, str]] = ..., weights: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ("output", "indices", "counts")
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    INDICES_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    output: Tensor
    indices: Tensor
    counts: Tensor
    def __init__(self, output: _Optional[_Union[Tensor, _Mapping]] = ..., indices: _Optional[_Union[Tensor, _Mapping]] = ..., counts: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...

class File(_message.Message):
    __slots__ = ("name", "member", "size", "mtime")
    NAME_FIELD_NUMBER: _ClassVar[int]
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    MTIME_FIELD_NUMBER: _ClassVar[int]
    name: str
    member: str
    size: int
    mtime: int
    def __init__(self, name: _Optional[str] = ..., member: _Optional[str] = ..., size: _Optional[int] = ..., mtime: _Optional[int] = ...) -> None: ...

class PoolRequest(_message.Message):
    __slots__ = ("input", "specs", "name", "file")
    INPUT_FIELD_NUMBER: _ClassVar[int]
    SPECS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    input: Tensor
    specs: _containers.RepeatedCompositeFieldContainer[Spec]
    name: str
    file: File
    def __init__(self, input: _Optional[_Union[Tensor, _Mapping]] = ..., specs: _Optional[_Iterable[_Union[Spec, _Mapping]]] = ..., name: _Optional[str] = ..., file: _Optional[_Union[File, _Mapping]] = ...) -> None: ...

class PoolResponse(_message.Message):
    __slots__ = ("results", "name")
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[Result]
    name: str
    def __init__(self, results: _Optional[_Iterable[_Union[Result, _Mapping]]] = ..., name: _Optional[str] = ...) -> None: ...

class PoolBatchRequest(_message.Message):
    __slots__ = ("requests",)
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    requests: _containers.RepeatedCompositeFieldContainer[PoolRequest]
    def __init__(self, requests: _Optional[_Iterable[_Union[PoolRequest, _Mapping]]] = ...) -> None: ...

class PoolBatchResponse(_message.Message):
    __slots__ = ("items",)
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[BatchItem]
    def __init__(self, items: _Optional[_Iterable[_Union[BatchItem, _Mapping]]] = ...) -> None: ...

class BatchItem(_message.Message):
    __slots__ = ("code", "message", "response")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    response: PoolResponse
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ..., response: _Optional[_Union[PoolResponse, _Mapping]] = ...) -> None: ...

class PoolStreamRequest(_message.Message):
    __slots__ = ("header", "chunk")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    header: PoolRequest
    chunk: bytes
    def __init__(self, header: _Optional[_Union[PoolRequest, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class PoolStreamResponse(_message.Message):
    __slots__ = ("header", "chunk")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    header: PoolResponse
    chunk: bytes
    def __init__(self, header: _Optional[_Union[PoolResponse, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class ExplainRequest(_message.Message):
    __slots__ = ("input_size", "output_size")
    INPUT_SIZE_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_SIZE_FIELD_NUMBER: _ClassVar[int]
    input_size: _containers.RepeatedScalarFieldContainer[int]
    output_size: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, input_size: _Optional[_Iterable[int]] = ..., output_size: _Optional[_Iterable[int]] = ...) -> None: ...

class ExplainResponse(_message.Message):
    __slots__ = ("axes",)
    AXES_FIELD_NUMBER: _ClassVar[int]
    axes: _containers.RepeatedCompositeFieldContainer[AxisExplanation]
    def __init__(self, axes: _Optional[_Iterable[_Union[AxisExplanation, _Mapping]]] = ...) -> None: ...

class AxisExplanation(_message.Message):
    __slots__ = ("input_size", "output_size", "windows", "truncated", "fixed", "recipe")
    INPUT_SIZE_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_SIZE_FIELD_NUMBER: _ClassVar[int]
    WINDOWS_FIELD_NUMBER: _ClassVar[int]
    TRUNCATED_FIELD_NUMBER: _ClassVar[int]
    FIXED_FIELD_NUMBER: _ClassVar[int]
    RECIPE_FIELD_NUMBER: _ClassVar[int]
    input_size: int
    output_size: int
    windows: _containers.RepeatedCompositeFieldContainer[Window]
    truncated: bool
    fixed: FixedPool
    recipe: Recipe
    def __init__(self, input_size: _Optional[int] = ..., output_size: _Optional[int] = ..., windows: _Optional[_Iterable[_Union[Window, _Mapping]]] = ..., truncated: bool = ..., fixed: _Optional[_Union[FixedPool, _Mapping]] = ..., recipe: _Optional[_Union[Recipe, _Mapping]] = ...) -> None: ...

class Window(_message.Message):
    __slots__ = ("start", "end")
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    start: int
    end: int
    def __init__(self, start: _Optional[int] = ..., end: _Optional[int] = ...) -> None: ...

class FixedPool(_message.Message):
    __slots__ = ("kernel", "stride", "padding")
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    PADDING_FIELD_NUMBER: _ClassVar[int]
    kernel: int
    stride: int
    padding: int
    def __init__(self, kernel: _Optional[int] = ..., stride: _Optional[int] = ..., padding: _Optional[int] = ...) -> None: ...

class Recipe(_message.Message):
    __slots__ = ("kernel", "stride", "exact", "first_wrong")
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    EXACT_FIELD_NUMBER: _ClassVar[int]
    FIRST_WRONG_FIELD_NUMBER: _ClassVar[int]
    kernel: int
    stride: int
    exact: bool
    first_wrong: int
    def __init__(self, kernel: _Optional[int] = ..., stride: _Optional[int] = ..., exact: bool = ..., first_wrong: _Optional[int] = ...) -> None: ...

class GetInfoRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetInfoResponse(_message.Message):
    __slots__ = ("version", "simd_target", "limits", "shared_memory", "sources")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    SIMD_TARGET_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    SHARED_MEMORY_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    version: str
    simd_target: str
    limits: Limits
    shared_memory: bool
    sources: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, version: _Optional[str] = ..., simd_target: _Optional[str] = ..., limits: _Optional[_Union[Limits, _Mapping]] = ..., shared_memory: bool = ..., sources: _Optional[_Iterable[str]] = ...) -> None: ...

class Limits(_message.Message):
    __slots__ = ("threads", "memory_budget", "max_message_size", "max_calls", "max_work", "max_shared_regions", "max_shared_memory")
    THREADS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BUDGET_FIELD_NUMBER: _ClassVar[int]
    MAX_MESSAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    MAX_CALLS_FIELD_NUMBER: _ClassVar[int]
    MAX_WORK_FIELD_NUMBER: _ClassVar[int]
    MAX_SHARED_REGIONS_FIELD_NUMBER: _ClassVar[int]
    MAX_SHARED_MEMORY_FIELD_NUMBER: _ClassVar[int]
    threads: int
    memory_budget: int
    max_message_size: int
    max_calls: int
    max_work: int
    max_shared_regions: int
    max_shared_memory: int
    def __init__(self, threads: _Optional[int] = ..., memory_budget: _Optional[int] = ..., max_message_size: _Optional[int] = ..., max_calls: _Optional[int] = ..., max_work: _Optional[int] = ..., max_shared_regions: _Optional[int] = ..., max_shared_memory: _Optional[int] = ...) -> None: ...

class MemoryRequest(_message.Message):
    __slots__ = ("attach", "header", "outputs", "input")
    ATTACH_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    attach: bool
    header: PoolRequest
    outputs: SharedBytes
    input: SharedBytes
    def __init__(self, attach: bool = ..., header: _Optional[_Union[PoolRequest, _Mapping]] = ..., outputs: _Optional[_Union[SharedBytes, _Mapping]] = ..., input: _Optional[_Union[SharedBytes, _Mapping]] = ...) -> None: ...

class SharedBytes(_message.Message):
    __slots__ = ("token", "offset", "size")
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    token: bytes
    offset: int
    size: int
    def __init__(self, token: _Optional[bytes] = ..., offset: _Optional[int] = ..., size: _Optional[int] = ...) -> None: ...

class MemoryResponse(_message.Message):
    __slots__ = ("code", "message", "token", "needed_output_bytes", "response")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    NEEDED_OUTPUT_BYTES_FIELD_NUMBER: _ClassVar[int]
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    token: bytes
    needed_output_bytes: int
    response: PoolResponse
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ..., token: _Optional[bytes] = ..., needed_output_bytes: _Optional[int] = ..., response: _Optional[_Union[PoolResponse, _Mapping]] = ...) -> None: ...
