"""Pooling a variable, and saying how the result is stored."""

import importlib.util
import math
import re
from typing import Any

import numpy as np
import xarray
from xarray import Variable

from adaptpool._slabs import is_stored
from adaptpool._spec import Spec
from adaptpool.xarray._decoding import LIMITS, MARKERS, PACKING, decode

# These hold only for the input.
_OF_INPUT = "actual_range|STATISTICS_.*|original_shape|(preferred_)?chunks|chunksizes|shards"
# These hold only while each result is one of the stored cells.
_OF_STORAGE = "(rasterio_)?dtype|flag_.*s|least_significant_digit|filters|serializer"
_WIDE_MARKERS = {"i": -(2**63), "u": 2**64 - 1}
_CELL_METHODS = {"max": "maximum", "min": "minimum", "avg": "mean", "sum": "sum"}


def linked(dataset: xarray.Dataset, *keys: str) -> set[str]:
    """The words of these attributes, which xarray may have moved to the encoding."""
    links = (variable.encoding | variable.attrs for variable in dataset.variables.values())
    return {word.strip(":") for own in links for key in keys for word in str(own.get(key)).split()}


def pool_cells(
    pooler: Any, cells: Variable, reduction: Any, sizes: dict[Any, int], **options: Any
) -> list[Variable]:
    """The output, and the counts if `options` ask for them."""
    # The pooled dimensions become neighbours where the last of them is.
    pooled = [dim for dim in cells.dims if dim in sizes]
    after = cells.dims[cells.dims.index(pooled[-1]) + 1 :]
    before = [dim for dim in cells.dims if dim not in (*pooled, *after)]
    order = [*before, *pooled, *after]
    spec = Spec(reduction, [sizes[dim] for dim in pooled], axis=len(before), **options)
    (result,) = pooler(cells.transpose(*order).data, spec)
    arrays = [array for array in (result.output, result.counts) if array is not None]
    return [Variable(order, array).transpose(*cells.dims) for array in arrays]


def reduce(pooler: Any, variable: Variable, reduction: str, sizes: dict[Any, int]) -> Variable:
    in_a_file = not variable._in_memory and variable.chunks is None
    if in_a_file and is_stored(variable) and importlib.util.find_spec("dask"):
        return reduce(pooler, variable.chunk("auto"), reduction, sizes).compute()
    selects = reduction in ("max", "min")
    cells, fill, is_as_stored = decode(variable, selects)
    if reduction == "sum" and variable.dtype.kind in "iu" and cells.dtype.kind == "f":
        cells = cells.astype(np.float64, copy=False)  # A float32 would round a sum above 2^24.
    # A mean or a sum may equal the input's marker, so its empty windows need another.
    marks_anew = not selects and not math.isnan(fill)
    options = {"ignore": fill, "return_counts": marks_anew}
    output, *counts = pool_cells(pooler, cells, reduction, sizes, **options)
    if marks_anew:
        # NaN would make a sum of 64-bit integers inexact.
        is_wide = output.dtype.kind in "iu" and cells.dtype.itemsize == 8
        fill = output.dtype.type(_WIDE_MARKERS[output.dtype.kind]) if is_wide else math.nan
        output = Variable(output.dims, np.where(counts[0].data > 0, output.data, fill))
    describe(output, variable, selects and is_as_stored, fill)
    if methods := variable.attrs.get("cell_methods"):
        dims = " ".join(f"{dim}:" for dim in sizes)
        output.attrs["cell_methods"] = f"{methods} {dims} {_CELL_METHODS[reduction]}"
    return output


def describe(output: Variable, input: Variable, as_stored: bool, fill: Any = math.nan) -> Variable:
    """Gives `output` what still holds of the input's attributes and encoding."""
    untrue = "|".join(
        [_OF_INPUT, *([] if as_stored else [_OF_STORAGE, *MARKERS, *LIMITS, *PACKING])]
    )
    output.attrs, output.encoding = (
        {k: value for k, value in own.items() if value is None or not re.fullmatch(untrue, str(k))}
        for own in (input.attrs, input.encoding)
    )
    output.encoding.pop("source", None)
    if as_stored or (math.isnan(fill) and output.dtype.kind != "f"):
        return output
    if any(key in input.attrs for key in (*MARKERS, *LIMITS)):
        output.attrs["_FillValue"] = output.dtype.type(fill)
        output.encoding.pop("_FillValue", None)
    elif any(input.encoding.get(key) is not None for key in MARKERS):
        output.encoding["_FillValue"] = output.dtype.type(fill)
    return output
