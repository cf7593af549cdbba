"""What to pool, and the checks that come before the engine's own."""

import contextlib
import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from adaptpool._arrays import STORAGE, Array
from adaptpool._errors import InvalidArgumentError

Size: TypeAlias = int | Sequence[int | None] | None
Reduction: TypeAlias = Literal["max", "min", "avg", "sum", "mode", "median"]
WindowRule: TypeAlias = Literal["overlap", "area"]
# A spec's fields by their names on the wire, as plain values and `Array`s. Unset ones are left out.
Fields: TypeAlias = dict[str, Any]

# The fields with an entry for each pooled axis.
PER_AXIS_FIELDS = ("output_size", "kernel", "stride", "padding", "dilation", "spans")

_KEEP_SIZE = -1


@dataclasses.dataclass(frozen=True, eq=False)
class Spec:
    """One way to pool an input. Set one of `output_size`, `kernel` and `spans`.

    The number of their entries is the number of pooled axes, and an int is one entry. A single int
    for `stride`, `padding`, `dilation` or the `output_size` of `regions` stands for every axis.

    Attributes:
        reduction: "max", "min", "avg", "sum", "mode" or "median".
        output_size: An adaptive pool's length on each pooled axis. None keeps the input's.
        axis: The first pooled axis. By default the last axes are pooled.
        channels_last: Pool the axes before the last one.
        return_indices: For max and min, also give each winner's flat position in the pooled axes.
        index_dtype: "int64" or "int32".
        kernel: A fixed pool's window. `stride` defaults to it, `padding` to 0, `dilation` to 1.
        ceil_mode: Keep a last window that overhangs the padded input, as PyTorch's does.
        count_padding: Whether avg's divisor counts the padding, which an avg with padding must
            say. PyTorch's does by default; ONNX's and Keras's do not.
        lengths: For each item of axis 0, the valid length of the first pooled axis.
        regions: For ROI pooling, [K,5] boxes as (batch, x1, y1, x2, y2), or a list with [n,4]
            boxes for each image.
        spatial_scale: What the boxes' corners are multiplied by.
        mask: Booleans or integers, where 0 leaves a cell out. Its shape is that of the pooled axes,
            of axis 0 and then those, or of the whole input.
        ignore: A number, or NaN: cells equal to it are left out.
        spans: For each pooled axis, a [K,2] of half-open windows (start, end). They may overlap,
            be empty or come in any order.
        return_counts: Also give the number of cells that each window kept.
        min_count: A window that keeps fewer cells is a window with no cell.
        output_dtype: For avg and sum, any float dtype. For an avg of integers, also the input's
            own, which rounds the mean to nearest even. A name, or NumPy's or PyTorch's dtype.
        windows: For an adaptive avg or sum. With "overlap", PyTorch's rule and avg's default, a
            cell on an edge counts in both windows. With "area" each takes its share, so sums are
            conserved. A sum whose sizes do not divide must choose.
        weights: For avg and sum, finite numbers of at least 0, where 0 leaves a cell out. Their
            shape is one that `mask` may have, in which any axis may be 1.
    """

    reduction: Reduction
    output_size: int | Sequence[int | None] = ()
    _: dataclasses.KW_ONLY
    axis: int | None = None
    channels_last: bool = False
    return_indices: bool = False
    index_dtype: Literal["int64", "int32"] = "int64"
    kernel: int | Sequence[int] = ()
    stride: int | Sequence[int] = ()
    padding: int | Sequence[int] = ()
    count_padding: bool | None = None
    ceil_mode: bool = False
    dilation: int | Sequence[int] = ()
    lengths: Any = None
    regions: Any = None
    spatial_scale: float | None = None
    mask: Any = None
    ignore: float | None = None
    spans: Sequence[Any] | None = None
    return_counts: bool = False
    min_count: int | None = None
    output_dtype: Any = None
    windows: WindowRule | None = None
    weights: Any = None


_TYPES: dict[str, Any] = {field.name: field.type for field in dataclasses.fields(Spec)}


@functools.wraps(Spec.__init__)
def _set_given(self: Spec, reduction: Any, output_size: Any = (), **given: Any) -> None:
    """The other fields keep the class's defaults. To set all takes longer than a small pool."""
    if given and not given.keys() <= _TYPES.keys():
        raise TypeError(f"Spec() has no argument {min(given.keys() - _TYPES.keys())!r}")
    given["reduction"], given["output_size"] = reduction, output_size
    object.__setattr__(self, "__dict__", given)


Spec.__init__ = _set_given  # type: ignore[method-assign]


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


def choice(choices: Any, value: Any, field: str) -> str:
    """`value`, if it is one of the `Literal` type `choices`."""
    if isinstance(value, str) and value in get_args(choices):
        return value
    advice = "" if isinstance(value, str) else ", as a string"
    if choices is Reduction and str(value) == "mean":
        advice = '; for a mean, write "avg"'
    raise InvalidArgumentError(
        f"{field} is {value!r}, but must be one of {', '.join(get_args(choices))}{advice}"
    )


def dtype_name(dtype: Any, field: str) -> str:
    """The engine's name for a dtype of NumPy's or PyTorch's. It pools booleans as uint8."""
    name = str(dtype).removeprefix("torch.")
    if name not in STORAGE:
        with contextlib.suppress(TypeError, ValueError):
            name = np.dtype(dtype).name
    if name not in (*STORAGE, "bool"):
        raise InvalidArgumentError(f"{field} is {dtype!r}, but must be one of {', '.join(STORAGE)}")
    return "uint8" if name == "bool" else name


def _sizes(value: Any, field: str, axes: int = 1) -> list[int]:
    sizes = entries(value, field, axes)
    if None in sizes and not field.endswith("output_size"):
        raise InvalidArgumentError(f"{field} is {value!r}, but only an output size may be None")
    return [_KEEP_SIZE if size is None else size for size in sizes]


def check_explained_sizes(input_size: Size, output_size: Size) -> tuple[list[int], list[int]]:
    lengths = _sizes(input_size, "input_size")
    return lengths, _sizes(output_size, "output_size", len(lengths))


def check_specs(specs: Spec | Sequence[Spec], shape: tuple[int, ...] | None) -> list[Fields]:
    """Checks only what the fields cannot carry to the engine. A `File` has no `shape` here."""
    listed = [specs] if isinstance(specs, Spec) else specs
    return [_check_spec(spec, shape, f"specs[{i}]") for i, spec in enumerate(listed)]


def _check_spec(spec: Spec, shape: tuple[int, ...] | None, field: str) -> Fields:
    if not isinstance(spec, Spec):
        raise InvalidArgumentError(f"{field} is {spec!r}, but must be an adaptpool.Spec")
    fields = {
        name: check(value, f"{field}.{name}")
        for name, check in _CHECKS.items()
        if (value := getattr(spec, name)) is not None
    }
    for name in ("reduction", "index_dtype"):
        fields[name] = choice(_TYPES[name], getattr(spec, name), f"{field}.{name}")
    sizes = _sizes(spec.output_size, f"{field}.output_size", 1 if spec.regions is None else 2)
    fields |= {"output_size": sizes, "kernel": _sizes(spec.kernel, f"{field}.kernel")}
    axes = len(sizes or fields["kernel"] or fields.get("spans", ()))
    for name in ("stride", "padding", "dilation"):
        fields[name] = _sizes(getattr(spec, name), f"{field}.{name}", axes)
    if fields.pop("channels_last", False):
        if "axis" in fields:
            raise InvalidArgumentError(f"{field} has both axis and channels_last, but may have one")
        fields["axis"] = -(axes + 1)
    # On the wire an empty list is no list, so these would pool the padding too.
    if fields.get("lengths") == [] and (shape is None or any(shape[:1])):
        needs = f"has {shape[0]} items" if shape else "is a file"
        raise InvalidArgumentError(f"{field}.lengths has 0 entries, but the input {needs}")
    return {name: value for name, value in fields.items() if value != []}


def _axis(axis: Any, field: str) -> int:
    if not (hasattr(axis, "__index__") and -(2**31) <= axis < 2**31):
        raise InvalidArgumentError(f"{field} is {axis!r}, which no input has")
    return operator.index(axis)


def _number(value: Any, field: str) -> float:
    if not hasattr(value, "__float__"):
        raise InvalidArgumentError(f"{field} is {value!r}, but must be a number")
    return float(value)


def _ignore(value: Any, field: str) -> float:
    """An int stays one only if a float cannot hold it. Rounded, it would match other cells."""
    whole = _as_list(value)
    if not isinstance(whole, int) or (abs(whole) < 2**1023 and float(whole) == whole):
        return _number(value, field)
    if not -(2**63) <= whole < 2**64:
        raise InvalidArgumentError(f"{field} is {whole}, which no dtype can hold exactly")
    return whole


def _count(value: Any, field: str) -> int:
    if not (hasattr(value, "__index__") and 0 <= value < 2**63):
        raise InvalidArgumentError(f"{field} is {value!r}, but must be an int from 0 to 2^63 - 1")
    return operator.index(value)


def _spans(spans: Any, field: str) -> list[Array]:
    if not isinstance(spans, Iterable):
        raise InvalidArgumentError(f"{field} is {spans!r}, but each pooled axis needs a [K,2]")
    arrays = [Array(own, f"{field}[{i}]").bits for i, own in enumerate(spans)]
    for i, own in enumerate(arrays):
        if own.size and (own.shape[1:] != (2,) or own.dtype.kind not in "iu"):
            raise InvalidArgumentError(
                f"{field}[{i}] is {own.dtype} {list(own.shape)}, but each pooled axis needs "
                "integers [K,2], with rows of (start, end)"
            )
    return [Array(own.astype(np.int64, copy=False).reshape(-1, 2), field) for own in arrays]


def check_mask(mask: Any, field: str) -> Array:
    array = Array(mask, field)
    if array.bits.dtype == bool:
        array.bits = array.bits.view(np.uint8)  # Converting it would copy it.
    return array


def _weights(weights: Any, field: str) -> Array:
    array = Array(weights, field)
    return array if "float" in array.dtype else Array(array.bits.astype(np.float64), field)


def _as_list(values: Any) -> Any:
    return values.tolist() if hasattr(values, "tolist") else values


def _lengths(lengths: Any, field: str) -> list[int]:
    values = _as_list(lengths)
    if np.ndim(values) != 1:
        raise InvalidArgumentError(f"{field} has shape {np.shape(values)}, but must have one axis")
    for i, length in enumerate(values):
        if not (abs(length) < 2**63 and length == int(length)):
            raise InvalidArgumentError(
                f"{field}[{i}] is {length}, but must be a whole number below 2^63"
            )
    return [int(length) for length in values]


def _regions(regions: Any, field: str) -> Array:
    # A row of five has one axis. An image's boxes have two, or are an empty list.
    if isinstance(regions, list | tuple) and regions:
        first = _as_list(regions[0])
        if np.ndim(first) == 2 or np.size(first) == 0:
            regions = _number_boxes(regions, field)
    boxes = Array(regions, field)
    return Array(np.empty((0, 5)), field) if boxes.shape == (0,) else boxes


def _number_boxes(images: Sequence[Any], field: str) -> list[list[float]]:
    """Puts its image's number before each box."""
    rows = []
    for i, boxes in enumerate(map(_as_list, images)):
        if np.size(boxes) > 0 and np.shape(boxes)[1:] != (4,):
            raise InvalidArgumentError(
                f"{field}[{i}] has shape {np.shape(boxes)}, but an image's boxes must be [n,4]"
            )
        rows += [[i, *_as_list(box)] for box in boxes]
    return rows


# What checks each field that None leaves unset, and gives its plain value.
_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    **{name: flag for name, kind in _TYPES.items() if kind in (bool, bool | None)},
    "axis": _axis,
    "lengths": _lengths,
    "regions": _regions,
    "spatial_scale": _number,
    "mask": check_mask,
    "ignore": _ignore,
    "spans": _spans,
    "min_count": _count,
    "output_dtype": dtype_name,
    "windows": functools.partial(choice, WindowRule),
    "weights": _weights,
}
