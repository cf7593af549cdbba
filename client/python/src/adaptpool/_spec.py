"""What to pool, and its message."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from adaptpool._arrays import Array
from adaptpool._errors import InvalidArgumentError
from adaptpool.v1 import pooling_pb2 as pb

Size: TypeAlias = int | Sequence[int | None] | None

_KEEP_SIZE = -1
_REDUCTIONS = {"max": pb.REDUCTION_MAX, "min": pb.REDUCTION_MIN, "avg": pb.REDUCTION_AVG}
_INDEX_DTYPES = {"int64": pb.DTYPE_INT64, "int32": pb.DTYPE_INT32}


@dataclass(frozen=True, eq=False)
class Spec:
    """One way to pool an input. Set either `output_size` or `kernel`.

    The number of their entries is the number of pooled axes, and an int is one entry. A single int
    for `stride`, `padding`, or the `output_size` of `regions` stands for every axis.

    Attributes:
        output_size: An adaptive pool's length on each pooled axis. None keeps the input's.
        axis: The first pooled axis. By default the last axes are pooled.
        channels_last: Pool the axes before the last one.
        kernel: A fixed pool's window. `stride` defaults to it, and `padding` to 0.
        count_padding: Whether avg's divisor counts the padding, which an avg with padding must
            say. PyTorch's does by default; ONNX's and Keras's do not.
        lengths: For each item of axis 0, the valid length of the first pooled axis.
        regions: For ROI pooling, [K,5] boxes as (batch, x1, y1, x2, y2).
        spatial_scale: What the boxes' corners are multiplied by.
    """

    reduction: Literal["max", "min", "avg"]
    output_size: int | Sequence[int | None] = ()
    _: KW_ONLY
    axis: int | None = None
    channels_last: bool = False
    return_indices: bool = False
    index_dtype: Literal["int64", "int32"] = "int64"
    kernel: int | Sequence[int] = ()
    stride: int | Sequence[int] = ()
    padding: int | Sequence[int] = ()
    count_padding: bool | None = None
    lengths: Any = None
    regions: Any = None
    spatial_scale: float | None = None


def entries(value: Any, field: str, axes: int = 1) -> list[int | None]:
    """A sequence of sizes, or `axes` times a single one, as a checked list."""
    is_sequence = isinstance(value, Iterable) and getattr(value, "ndim", 1) != 0
    try:
        sizes = [
            None if size is None else operator.index(size)
            for size in (value if is_sequence else [value] * axes)
        ]
    except TypeError:
        raise InvalidArgumentError(f"{field} is {value!r}, but must hold integers") from None
    if any(size is not None and not 0 <= size < 2**63 for size in sizes):
        raise InvalidArgumentError(f"{field} is {value!r}, but sizes run from 0 to 2^63 - 1")
    return sizes


def flag(value: Any, field: str) -> bool:
    """Refuses what is only truthy, such as another library's argument in this position."""
    if value not in (True, False, None):
        raise InvalidArgumentError(f"{field} is {value!r}, but must be True or False")
    return bool(value)


def encode_sizes(value: Any, field: str, axes: int = 1) -> list[int]:
    return [_KEEP_SIZE if size is None else size for size in entries(value, field, axes)]


def encode_spec(spec: Spec, shape: tuple[int, ...], field: str) -> pb.Spec:
    """Checks only what the message cannot carry to the server."""
    output_size = encode_sizes(
        spec.output_size, f"{field}.output_size", 1 if spec.regions is None else 2
    )
    kernel = encode_sizes(spec.kernel, f"{field}.kernel")
    axes = len(output_size or kernel)
    if spec.channels_last and spec.axis is not None:
        raise InvalidArgumentError(f"{field} has both axis and channels_last, but may have one")
    if spec.axis is not None and not -(2**31) <= spec.axis < 2**31:
        raise InvalidArgumentError(f"{field}.axis is {spec.axis}, which no input has")
    return pb.Spec(
        reduction=_choose(_REDUCTIONS, spec.reduction, f"{field}.reduction"),
        output_size=output_size,
        axis=-(axes + 1) if spec.channels_last else spec.axis,
        return_indices=flag(spec.return_indices, f"{field}.return_indices"),
        index_dtype=_choose(_INDEX_DTYPES, spec.index_dtype, f"{field}.index_dtype"),
        kernel=kernel,
        stride=encode_sizes(spec.stride, f"{field}.stride", axes),
        padding=encode_sizes(spec.padding, f"{field}.padding", axes),
        count_padding=None  # type: ignore[arg-type]  # protoc's stubs lack the None.
        if spec.count_padding is None
        else flag(spec.count_padding, f"{field}.count_padding"),
        lengths=_encode_lengths(spec.lengths, shape, f"{field}.lengths"),
        regions=_encode_regions(spec.regions, f"{field}.regions"),
        spatial_scale=spec.spatial_scale,
    )


def _choose(choices: dict[str, Any], name: str, field: str) -> Any:
    if name not in choices:
        raise InvalidArgumentError(f"{field} is {name!r}, but must be one of {', '.join(choices)}")
    return choices[name]


def _encode_lengths(lengths: Any, shape: tuple[int, ...], field: str) -> list[int] | None:
    if lengths is None:
        return None
    values = lengths.tolist() if hasattr(lengths, "tolist") else lengths
    if np.ndim(values) != 1:
        raise InvalidArgumentError(f"{field} has shape {np.shape(values)}, but must have one axis")
    # On the wire an empty list is no list, and would pool the padding too.
    if len(values) == 0 and shape and shape[0] > 0:
        raise InvalidArgumentError(f"{field} has 0 entries, but the input has {shape[0]} items")
    for i, length in enumerate(values):
        if not (abs(length) < 2**63 and length == int(length)):
            raise InvalidArgumentError(
                f"{field}[{i}] is {length}, but must be a whole number below 2^63"
            )
    return [int(length) for length in values]


def _encode_regions(regions: Any, field: str) -> pb.Tensor | None:
    if regions is None:
        return None
    boxes = Array(regions, field)
    shape = (0, 5) if boxes.shape == (0,) else boxes.shape
    return pb.Tensor(dtype=boxes.dtype, shape=shape, data=bytes(boxes.data()))
