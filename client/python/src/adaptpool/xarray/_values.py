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
from adaptpool.xarray._windows import Windows, share_cells

# These hold only for the input.
_OF_INPUT = "actual_range|STATISTICS_.*|original_shape|(preferred_)?chunks|chunksizes|shards"
# These hold only while each result is one of the stored cells.
_OF_STORAGE = "(rasterio_)?dtype|flag_.*s|least_significant_digit|filters|serializer"
_WIDE_MARKERS = {"i": -(2**63), "u": 2**64 - 1}
_CELL_METHODS = {"max": "maximum", "min": "minimum", "avg": "mean"}


def linked(dataset: xarray.Dataset, *keys: str) -> set[str]:
    """The words of these attributes, which xarray may have moved to the encoding."""
    links = (variable.encoding | variable.attrs for variable in dataset.variables.values())
    return {word.strip(":") for own in links for key in keys for word in str(own.get(key)).split()}


def pool_cells(
    pooler: Any, cells: Variable, reduction: Any, sizes: dict[Any, Windows], **options: Any
) -> list[Variable]:
    """The output, and the counts if `options` ask for them."""
    # The pooled dimensions become neighbours where the last of them is.
    pooled = [dim for dim in cells.dims if dim in sizes]
    after = cells.dims[cells.dims.index(pooled[-1]) + 1 :]
    before = [dim for dim in cells.dims if dim not in (*pooled, *after)]
    order = [*before, *pooled, *after]
    windows = [sizes[dim] for dim in pooled]
    if not share_cells(sizes) and all(own.size for own in windows):
        options |= {"kernel": [min(own.stride, own.length) for own in windows], "ceil_mode": True}
    else:
        options["output_size"] = [own.size for own in windows]
        options["windows"] = "area" if reduction in ("avg", "sum") else None
    if options.get("weights") is not None:
        options["weights"] = options["weights"].set_dims(order).data
    spec = Spec(reduction, axis=len(before), **options)
    (result,) = pooler(cells.transpose(*order).data, spec)
    arrays = [array for array in (result.output, result.counts) if array is not None]
    return [Variable(order, array).transpose(*cells.dims) for array in arrays]


def reduce(
    pooler: Any,
    variable: Variable,
    reduction: str,
    sizes: dict[Any, Windows],
    weights: Variable | None = None,
    min_count: int | None = None,
) -> Variable:
    in_a_file = not variable._in_memory and variable.chunks is None
    if in_a_file and is_stored(variable) and importlib.util.find_spec("dask"):
        chunked = variable.chunk("auto")
        return reduce(pooler, chunked, reduction, sizes, weights, min_count).compute()
    selects = reduction not in ("avg", "sum")
    cells, fill, is_as_stored = decode(variable, selects)
    options = {"ignore": fill, "weights": weights, "min_count": min_count}
    is_float = cells.dtype.kind not in "biu"
    if reduction == "sum" and variable.dtype.kind in "iu" and is_float:
        options["output_dtype"] = "float64"  # A float32 would round a sum above 2^24.
    # A mean or a sum may equal the input's marker, and integers may have none. Then empty windows
    # need a new one.
    marks_anew = (bool(min_count) and not is_float) if math.isnan(fill) else not selects
    output, *counts = pool_cells(
        pooler, cells, reduction, sizes, return_counts=marks_anew, **options
    )
    if marks_anew:
        # NaN would make 64-bit integers inexact.
        is_wide = output.dtype.kind in "iu" and cells.dtype.itemsize == 8
        fill = output.dtype.type(_WIDE_MARKERS[output.dtype.kind]) if is_wide else math.nan
        has_cells = counts[0].data >= (min_count or 1)
        output = Variable(output.dims, np.where(has_cells, output.data, fill))
    describe(output, variable, selects and is_as_stored and not marks_anew, fill)
    if methods := variable.attrs.get("cell_methods"):
        dims = " ".join(f"{dim}:" for dim in sizes)
        output.attrs["cell_methods"] = f"{methods} {dims} {_CELL_METHODS.get(reduction, reduction)}"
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
    if not math.isnan(fill) or any(key in input.attrs for key in (*MARKERS, *LIMITS)):
        output.attrs["_FillValue"] = output.dtype.type(fill)
        output.encoding.pop("_FillValue", None)
    elif any(input.encoding.get(key) is not None for key in MARKERS):
        output.encoding["_FillValue"] = output.dtype.type(fill)
    return output
