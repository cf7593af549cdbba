"""The package's functions, which are also the methods of both clients."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Literal,
    ParamSpec,
    Protocol,
    TypedDict,
    overload,
)

import numpy as np

from adaptpool._arrays import Array
from adaptpool._dispatch import as_function
from adaptpool._errors import InvalidArgumentError
from adaptpool._request import ArrayT, Metadata
from adaptpool._spec import Reduction, Size, Spec, WindowRule, entries

if TYPE_CHECKING:
    from typing_extensions import Unpack

_P = ParamSpec("_P")


class Options(TypedDict, total=False):
    """What every function takes by name. All but the last four are fields of `Spec`."""

    mask: Any
    ignore: float | None
    weights: Any
    min_count: int | None
    output_dtype: Any
    index_dtype: Literal["int64", "int32"]
    client: Any
    name: str | None
    timeout: float | None
    metadata: Metadata | None


class FixedOptions(Options, total=False):
    axis: int | None
    channels_last: bool


class AdaptiveOptions(FixedOptions, total=False):
    lengths: Any
    windows: WindowRule | None


class AvgPool(Protocol):
    def __call__(
        self, input: ArrayT, output_size: Size, **options: Unpack[AdaptiveOptions]
    ) -> ArrayT: ...


class MaxPool(Protocol):
    @overload
    def __call__(
        self,
        input: ArrayT,
        output_size: Size,
        return_indices: Literal[False] = False,
        **options: Unpack[AdaptiveOptions],
    ) -> ArrayT: ...
    @overload
    def __call__(
        self,
        input: ArrayT,
        output_size: Size,
        return_indices: Literal[True],
        **options: Unpack[AdaptiveOptions],
    ) -> tuple[ArrayT, ArrayT]: ...
    @overload
    def __call__(
        self,
        input: ArrayT,
        output_size: Size,
        return_indices: bool,
        **options: Unpack[AdaptiveOptions],
    ) -> ArrayT | tuple[ArrayT, ArrayT]: ...


def sizes_for(size: Size, axes: int, field: str = "output_size") -> list[Any]:
    sizes = entries(size, field, axes)
    if len(sizes) != axes:
        raise InvalidArgumentError(
            f"{field} is {size!r}, but a {axes}d pool takes an int or a sequence of length {axes}"
        )
    return sizes


def _with_axes(
    make_spec: Callable[Concatenate[int, _P], Spec], name: str, options: Any, axes: int
) -> Callable[_P, Any]:
    name = f"{name}{axes}d"
    doc = f"As `torch.nn.functional.{name}`.\n\n{inspect.getdoc(make_spec)}"
    return as_function(functools.partial(make_spec, axes), name, options, doc)


def _adaptive(reduction: Reduction, axes: int) -> Any:
    def adaptive_pool(
        axes: int, /, input: Any, output_size: Size, return_indices: bool = False, **options: Any
    ) -> Spec:
        """`output_size` has one size for each pooled axis, or one for all. None keeps an axis."""
        sizes = sizes_for(output_size, axes)
        return Spec(reduction, sizes, return_indices=return_indices, **options)

    return _with_axes(adaptive_pool, f"adaptive_{reduction}_pool", AdaptiveOptions, axes)


def _fixed(axes: int, kernel: Size, stride: Size, options: Any, **fields: Any) -> Any:
    kernel = sizes_for(kernel, axes, "kernel_size")
    return {"kernel": kernel, "stride": () if stride is None else stride, **options, **fields}


def _max_pool(
    axes: int,
    /,
    input: Any,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    **options: Unpack[FixedOptions],
) -> Spec:
    """With `return_indices` it returns the pair (output, indices)."""
    fields = _fixed(axes, kernel_size, stride, options, padding=padding, ceil_mode=ceil_mode)
    return Spec("max", dilation=dilation, return_indices=return_indices, **fields)


def _avg_pool(
    axes: int,
    /,
    input: Any,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    **options: Unpack[FixedOptions],
) -> Spec:
    """A mean of integers is a float, unless `output_dtype` is the input's."""
    fields = _fixed(axes, kernel_size, stride, options, padding=padding, ceil_mode=ceil_mode)
    if divisor_override is None:
        return Spec("avg", count_padding=count_include_pad, **fields)
    if not divisor_override > 0 or fields.pop("weights", None) is not None:
        raise InvalidArgumentError(
            f"divisor_override is {divisor_override}, but must be above 0, with no weights"
        )
    return Spec("sum", weights=np.full([1] * axes, 1 / divisor_override), **fields)


def _segment_pool(
    input: Any,
    reduction: Reduction,
    *,
    offsets: Any = None,
    spans: Any = None,
    axis: int = 0,
    return_indices: bool = False,
    return_counts: bool = False,
    **options: Unpack[Options],
) -> Spec:
    """Reduces each segment of one axis. Give `offsets` or `spans`.

    `offsets` has K + 1 entries for K segments, and segment i is `offsets[i]:offsets[i + 1]`.
    `spans` has K rows of (start, end), which may overlap or come in any order. An empty segment
    gives 0 at the index -1. Returns the output, or a tuple of it and the indices or counts.
    """
    if (offsets is None) == (spans is None):
        raise InvalidArgumentError("segment_pool takes either offsets or spans")
    if spans is None:
        lengths = getattr(input, "shape", ())  # Without one, the engine checks the spans.
        is_known = isinstance(axis, int) and -len(lengths) <= axis < len(lengths)
        spans = _spans_between(offsets, lengths[axis] if is_known else math.inf)
    fields: Any = {"return_indices": return_indices, "return_counts": return_counts, **options}
    return Spec(reduction, spans=[spans], axis=axis, **fields)


def _spans_between(offsets: Any, length: float) -> Any:
    array = Array(offsets, "offsets")
    edges = array.bits
    if edges.ndim != 1 or not edges.size or "int" not in array.dtype or edges.dtype == bool:
        raise InvalidArgumentError(
            f"offsets is {array.dtype} {list(edges.shape)}, but K segments need K + 1 integers"
        )
    spans = np.stack([np.insert(edges[:-1], 0, 0), edges], 1)
    for i in np.flatnonzero((edges < spans[:, 0]) | (edges > length)):
        start, end = spans[i].tolist()
        rule = f"must be at least {start}" if end < start else f"the axis's length is {length}"
        raise InvalidArgumentError(f"offsets[{i}] is {end}, but {rule}")
    return spans[1:]


adaptive_max_pool1d: MaxPool = _adaptive("max", 1)
adaptive_max_pool2d: MaxPool = _adaptive("max", 2)
adaptive_max_pool3d: MaxPool = _adaptive("max", 3)
adaptive_avg_pool1d: AvgPool = _adaptive("avg", 1)
adaptive_avg_pool2d: AvgPool = _adaptive("avg", 2)
adaptive_avg_pool3d: AvgPool = _adaptive("avg", 3)
max_pool1d = _with_axes(_max_pool, "max_pool", FixedOptions, 1)
max_pool2d = _with_axes(_max_pool, "max_pool", FixedOptions, 2)
max_pool3d = _with_axes(_max_pool, "max_pool", FixedOptions, 3)
avg_pool1d = _with_axes(_avg_pool, "avg_pool", FixedOptions, 1)
avg_pool2d = _with_axes(_avg_pool, "avg_pool", FixedOptions, 2)
avg_pool3d = _with_axes(_avg_pool, "avg_pool", FixedOptions, 3)
segment_pool = as_function(_segment_pool, "segment_pool", Options, inspect.getdoc(_segment_pool))
