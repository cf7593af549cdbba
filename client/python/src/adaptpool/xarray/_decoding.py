"""What a variable's cells mean, by the CF conventions and by the attributes of rioxarray."""

import functools
import math
import operator
from typing import Any

import numpy as np
import xarray
from xarray import Variable

from adaptpool._errors import InvalidArgumentError

MARKERS = ("_FillValue", "missing_value", "nodata", "nodatavals", "fill_value")
LIMITS = ("valid_range", "valid_min", "valid_max")
PACKING = ("_Unsigned", "scale_factor", "add_offset", "scales", "offsets")
_BY_BAND = ("nodatavals", "scales", "offsets")


def decode(variable: Variable, selects: bool) -> tuple[Any, Any, bool]:
    """Cells with one value for no-data, that value, and whether they can be stored as before.

    They stay as they are stored if they can, which is quicker, and exact for 64 bits. `selects` is
    true for a reduction that gives one of the cells, and so needs only their order.
    """
    attrs, encoding = variable.attrs, variable.encoding
    scale, offset = _scale_and_offset(variable, attrs)
    stored = _unpack(variable, "_Unsigned")
    by_band = bool({"scales", "offsets"} & {*attrs, *encoding})  # xarray knows neither.
    values = stored * scale + offset if by_band else _unpack(variable, *PACKING[:3])
    unpacks = by_band or "_Unsigned" in attrs or (scale < 0 if selects else scale != 1 or offset)
    cells, is_masked = values if unpacks else variable, encoding.get("_FillValue") is not None
    markers, tests = _find_no_data(variable, stored, values)
    is_float = cells.dtype.kind not in "biu"
    if markers and not (unpacks or is_masked) and (selects or not is_float):
        if is_float or len(tests) > 1:
            cells = cells.where(_pass(tests) & (cells == cells), markers[0])
        return cells, markers[0].item(), True
    is_as_stored = not unpacks and (is_masked or not (tests or "_Unsigned" in encoding))
    nan = cells.dtype.type(math.nan) if is_float else np.float32(math.nan)
    return cells.where(_pass(tests), nan) if tests else cells, math.nan, is_as_stored


def _find_no_data(variable: Variable, stored: Any, values: Any) -> tuple[list[Any], list[Any]]:
    """The markers that the variable can hold, and the comparisons that a known cell passes."""
    attrs, encoding, dtype = variable.attrs, variable.encoding, variable.dtype
    if not attrs.keys() & {*MARKERS, *LIMITS}:
        return [], []
    if was_unpacked := encoding.keys() & PACKING:  # But not the attributes that xarray ignores.
        scale, offset = _scale_and_offset(variable, encoding)
        dtype, stored = np.dtype(encoding.get("dtype", dtype)), (stored - offset) / scale
        stored = stored if dtype.kind == "f" else stored.round()
    numbers = own = {key: _numbers(variable, attrs, key) for key in (*MARKERS, *LIMITS)}
    if dtype.kind in "iu" and (flag := (encoding | attrs).get("_Unsigned")) in ("true", "false"):
        dtype = np.dtype(f"{'u' if flag == 'true' else 'i'}{dtype.itemsize}")
        numbers = {key: [np.int64(n).astype(dtype) for n in own[key] if n == n] for key in own}

    found = [n for key in MARKERS for n in numbers[key]]
    markers = list(dict.fromkeys(_held([n for n in found if not np.ndim(n)], dtype)))
    tests: list[Any] = [(stored, operator.ne, n) for n in (*markers, *filter(np.ndim, found))]
    for key in LIMITS:
        # Some files give the limits of packed integers unpacked. rioxarray reads any as floats.
        is_float = np.asarray(attrs.get(key)).dtype.kind == "f" and "rasterio_dtype" not in encoding
        cells, limits = (values, own) if is_float and dtype.kind != "f" else (stored, numbers)
        compares = (operator.le,) if key == "valid_max" else (operator.ge, operator.le)
        tests += [(cells, c, n.item()) for c, n in zip(compares, limits[key], strict=False)]
    return [] if was_unpacked else markers, tests


def _pass(tests: list[Any]) -> Any:
    return functools.reduce(operator.and_, (compare(cells, n) for cells, compare, n in tests))


def _unpack(variable: Variable, *keys: str) -> Any:
    """Has xarray decode, lazily, by these attributes alone."""
    attrs = {key: variable.attrs[key] for key in keys if key in variable.attrs}
    if not attrs:
        return variable
    packed = xarray.Dataset({"<cells>": (variable.dims, variable.data, attrs)})
    return xarray.decode_cf(packed).variables["<cells>"]


def _scale_and_offset(variable: Variable, attrs: dict[Any, Any]) -> tuple[Any, Any]:
    scales = _numbers(variable, attrs, "scales" if "scales" in attrs else "scale_factor")
    offsets = _numbers(variable, attrs, "offsets" if "offsets" in attrs else "add_offset")
    return (*scales, 1)[0], (*offsets, 0)[0]


def _numbers(variable: Variable, attrs: dict[Any, Any], key: str) -> list[Any]:
    """An attribute's numbers. Those that differ by band are one variable."""
    value = given = attrs.get(key)
    if isinstance(value, str):  # As in a GeoTIFF's tags.
        value = value.strip("[](){}").replace(",", " ").split()
    numbers = np.ravel([] if value is None else value)
    try:
        numbers = numbers.astype(float) if numbers.dtype.kind in "OSU" else numbers
    except (TypeError, ValueError):
        raise InvalidArgumentError(f"{key} is {given!r}, but must hold numbers") from None
    if key not in _BY_BAND or len(np.unique(numbers)) < 2:
        return list(numbers)
    if len(numbers) != variable.sizes.get("band"):
        raise InvalidArgumentError(f"{key} is {given!r}, but must have an entry for each band")
    return [Variable("band", numbers)]


def _held(numbers: list[Any], dtype: np.dtype[Any]) -> list[Any]:
    """The numbers in `dtype`, but for NaN and those that no cell can equal."""
    with np.errstate(over="ignore", invalid="ignore"):
        pairs = [(number.astype(dtype), number.item()) for number in numbers]
    rounds = dtype.kind not in "biu"
    return [held for held, given in pairs if held.item() == given or (rounds and np.isfinite(held))]
