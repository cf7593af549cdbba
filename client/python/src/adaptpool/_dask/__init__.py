"""Dask arrays in, lazy arrays out. This is imported only once a Dask array is met."""

import importlib.util
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize

from adaptpool import _errors, _local
from adaptpool._dask.graph import Graph
from adaptpool._dask.pieces import Job, Pooler
from adaptpool._dask.windows import Windows
from adaptpool._errors import InvalidArgumentError
from adaptpool._request import Result
from adaptpool._spec import Fields, Spec, check_mask, check_specs


def pool(pooler: Pooler, input: Any, specs: Spec | Sequence[Spec]) -> list[Result[Any]]:
    """Checks the specs now, and leaves the pooling to tasks that call `pooler`."""
    try:
        _check_chunks(input, "input")
        listed = [specs] if isinstance(specs, Spec) else list(specs)
        # Checking a mask with the other fields would compute it.
        bare = [replace(spec, mask=None) if isinstance(spec, Spec) else spec for spec in listed]
        checked = check_specs(bare, input.shape)
    except (TypeError, ValueError) as error:
        raise _errors.malformed(error) from None
    input = input.rechunk([tuple(filter(None, chunks)) or (0,) for chunks in input.chunks])
    pooled = [_pooled_axes(spec, input.shape, f"specs[{i}]") for i, spec in enumerate(checked)]
    plain = list(map(_plain_spec, checked, pooled))
    pool_one = _pool_masked if isinstance(input._meta, np.ma.MaskedArray) else _pool
    return [
        Result(*pool_one(pooler, input, replace(spec, mask=own.mask), axes, blank, f"specs[{i}]"))
        for i, (spec, own, axes, blank) in enumerate(
            zip(plain, listed, pooled, _dry_run(pooler, input, plain), strict=True)
        )
    ]


def _plain_spec(fields: Fields, axes: range) -> Spec:
    """It shares nothing that the caller may change before the tasks run."""
    sizes = [None if size < 0 else size for size in fields.get("output_size", [])]
    return replace(Spec(**fields), axis=axes.start, output_size=sizes)


def _check_chunks(array: Any, field: str) -> None:
    for axis, length in enumerate(array.shape):
        if math.isnan(length):
            raise InvalidArgumentError(
                f"{field} has chunks of unknown size along axis {axis}: "
                "call its compute_chunk_sizes()"
            )


def _pooled_axes(fields: Fields, shape: tuple[int, ...], field: str) -> range:
    if "regions" in fields:
        raise InvalidArgumentError(
            f"{field}.regions is set, but a Dask array cannot be pooled by regions: "
            "compute the maps that they lie on"
        )
    count = len(fields.get("kernel") or fields.get("output_size", []))
    axis = fields.get("axis", -max(count, 1))
    first = axis + len(shape) if axis < 0 else axis
    if not 0 <= first <= len(shape) - count:
        raise InvalidArgumentError(
            f"{field} pools {count} axes from axis {axis}, which the input {list(shape)} lacks"
        )
    return range(first, first + count)


def _dry_run(pooler: Pooler, input: Any, specs: list[Spec]) -> list[Result[Any]]:
    """Has the engine check the specs and shape the results, with an added axis that is empty."""
    if importlib.util.find_spec("adaptpool._engine"):
        pooler = _local.pool  # The servers need only be within reach of Dask's workers.
    try:
        return pooler(np.empty((*input.shape, 0), input.dtype), specs)  # type: ignore[arg-type]
    except InvalidArgumentError as error:
        shape = ",".join(map(str, input.shape))
        raise InvalidArgumentError(str(error).replace(f"[{shape},0]", f"[{shape}]")) from None


def _pool(
    pooler: Pooler, input: Any, spec: Spec, axes: range, blank: Result[Any], field: str
) -> list[Any]:
    if spec.lengths is not None and any(input.numblocks[axis] > 1 for axis in axes):
        raise InvalidArgumentError(
            f"{field}.lengths is set, so the pooled axes must each be one chunk: "
            f"pass input.rechunk({dict.fromkeys(axes, -1)})"
        )
    inputs = [input]
    mask_axes: list[int] = []
    if spec.mask is not None:
        mask, mask_axes = _align_mask(spec.mask, input, axes, f"{field}.mask")
        inputs.append(mask)
    shape = blank.output.shape[:-1]
    dtypes = [array.dtype for array in (blank.output, blank.indices) if array is not None]
    if 0 in shape:
        return [da.empty(shape, dtype=dtype, chunks=-1) for dtype in dtypes]
    windows = [_windows(spec, i, input.shape[axis], shape[axis]) for i, axis in enumerate(axes)]
    job = Job(pooler, replace(spec, mask=None), dtypes[0], axes, windows, mask_axes)
    return Graph(job, inputs, tokenize(job, *inputs)).arrays(dtypes)


def _pool_masked(
    pooler: Pooler, input: Any, spec: Spec, axes: range, blank: Result[Any], field: str
) -> list[Any]:
    """As `MaskedJob`, this knows a window with no cell by its index."""
    if spec.mask is not None:
        raise InvalidArgumentError(
            f"{field}.mask is set, but the input is a masked array: use one of the masks"
        )
    cells, spec = da.ma.getdata(input), replace(spec, mask=~da.ma.getmaskarray(input))
    indexed = replace(spec, reduction="max", return_indices=True)
    (indexed_blank,) = _dry_run(pooler, cells, [replace(indexed, mask=None)])
    _, indices = _pool(pooler, cells, indexed, axes, indexed_blank, field)
    results = _pool(pooler, cells, spec, axes, blank, field)
    return [da.ma.masked_array(result, indices < 0) for result in results]


def _align_mask(mask: Any, input: Any, axes: range, field: str) -> tuple[Any, list[int]]:
    """The mask as booleans with the input's rank and chunks, and the axes that it spans."""
    if not isinstance(mask, da.Array):
        mask = check_mask(mask, field).bits
    _check_chunks(mask, field)
    choices = [list(axes), sorted({0, *axes}), list(range(input.ndim))]
    shapes = {tuple(input.shape[axis] for axis in spanned): spanned for spanned in choices}
    if mask.dtype.kind not in "biu" or mask.shape not in shapes:
        raise InvalidArgumentError(
            f"{field} is {mask.dtype} {list(mask.shape)}, but must be bool or an integer dtype, "
            f"with the shape {' or '.join(str(list(shape)) for shape in shapes)}"
        )
    spanned = shapes[mask.shape]
    chunks = tuple(input.chunks[axis] for axis in spanned)
    mask = mask.rechunk(chunks) if isinstance(mask, da.Array) else da.from_array(mask, chunks)
    index = tuple(slice(None) if axis in spanned else None for axis in range(input.ndim))
    return mask.astype(bool)[index], spanned


def _windows(spec: Any, i: int, length: int, outputs: int) -> Windows:
    """Those of the `i`th pooled axis."""
    if not spec.kernel:
        return Windows(length, outputs, stride=length, span=length, scale=outputs)
    dilation = spec.dilation[i] if spec.dilation else 1
    return Windows(
        length,
        outputs,
        stride=(spec.stride or spec.kernel)[i],
        span=dilation * (spec.kernel[i] - 1) + 1,
        padding=spec.padding[i] if spec.padding else 0,
        dilation=dilation,
    )
