"""Dask arrays in, lazy arrays out. This is imported only once a Dask array is met."""

import importlib.util
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.core import flatten

from adaptpool import _errors, _local
from adaptpool._arrays import is_dask
from adaptpool._dask.graph import Graph
from adaptpool._dask.pieces import Job, Pooler, fields
from adaptpool._dask.windows import Regular, arrange, runs, whole_chunks
from adaptpool._errors import InvalidArgumentError
from adaptpool._request import Result
from adaptpool._slabs import is_stored
from adaptpool._spec import PER_AXIS_FIELDS, Fields, Spec, check_mask, check_specs

_NO_SIDES: Fields = {"mask": None, "weights": None}


def pool(pooler: Pooler, input: Any, specs: Spec | Sequence[Spec]) -> list[Result[Any]]:
    """Checks the specs now, and leaves the pooling to tasks that call `pooler`."""
    try:
        _check_chunks(input, "input")
        listed = [specs] if isinstance(specs, Spec) else list(specs)
        # Checking these with the other fields would compute them.
        bare = [replace(spec, **_NO_SIDES) if isinstance(spec, Spec) else spec for spec in listed]
        checked = check_specs(bare, input.shape)
    except (TypeError, ValueError) as error:
        raise _errors.malformed(error) from None
    input = input.rechunk(tuple(tuple(filter(None, chunks)) or (0,) for chunks in input.chunks))
    plain = [_plain_spec(own, input.shape, f"specs[{i}]") for i, own in enumerate(checked)]
    results = []
    for i, blank in enumerate(_dry_run(pooler, input, plain, listed)):
        pool_one = _pool_masked if isinstance(input._meta, np.ma.MaskedArray) else _pool
        spec = replace(plain[i], mask=listed[i].mask, weights=listed[i].weights)
        arrays = pool_one(pooler, input, spec, fields(blank), f"specs[{i}]")
        results.append(Result(**{kind: _like(input, array) for kind, array in arrays.items()}))
    return results


def _like(input: Any, array: Any) -> Any:
    """Each kind of expression array is rebuilt from a graph in this way when it is persisted."""
    if type(array) is type(input):
        return array
    from_graph, keys = input.__dask_postpersist__()[0], list(flatten(array.__dask_keys__()))
    return from_graph(dict(array.dask), array._meta, array.chunks, keys, array.name)


def _check_chunks(array: Any, field: str) -> None:
    for axis, length in enumerate(array.shape):
        if math.isnan(length):
            raise InvalidArgumentError(
                f"{field} has chunks of unknown size along axis {axis}: "
                "call its compute_chunk_sizes()"
            )


def _plain_spec(own: Fields, shape: tuple[int, ...], field: str) -> Spec:
    """Its axis counts from the first, and it shares nothing that the caller may still change."""
    if "regions" in own:
        raise InvalidArgumentError(
            f"{field}.regions is set, but a Dask array cannot be pooled by regions: "
            "compute the maps that they lie on"
        )
    sizes = [None if size < 0 else size for size in own.get("output_size", [])]
    spans = [axis.bits.copy() for axis in own.get("spans", [])]
    count = len(own.get("kernel") or spans or sizes)
    axis = own.get("axis", -max(count, 1))
    first = axis + len(shape) if axis < 0 else axis
    if not 0 <= first <= len(shape) - count:
        raise InvalidArgumentError(
            f"{field} pools {count} axes from axis {axis}, which the input {list(shape)} lacks"
        )
    return replace(Spec(**own), axis=first, output_size=sizes, spans=spans or None)


def _dry_run(pooler: Pooler, input: Any, specs: list[Spec], given: list[Spec]) -> list[Result[Any]]:
    """Has the engine check the specs and shape the results, with an added axis that is empty."""
    if importlib.util.find_spec("adaptpool._engine"):
        pooler = _local.pool  # The servers need only be within reach of Dask's workers.
    one = np.ones([1] * (input.ndim + 1))
    specs = [
        s if g.weights is None else replace(s, weights=one)
        for s, g in zip(specs, given, strict=True)
    ]
    try:
        return pooler(np.empty((*input.shape, 0), input.dtype), specs)
    except InvalidArgumentError as error:
        shape = ",".join(map(str, input.shape))
        raise InvalidArgumentError(str(error).replace(f"[{shape},0]", f"[{shape}]")) from None


def _pool(pooler: Pooler, input: Any, spec: Any, blanks: Fields, field: str) -> Fields:
    axes = range(spec.axis, spec.axis + len(spec.kernel or spec.spans or spec.output_size))
    is_whole = all(input.numblocks[axis] == 1 for axis in axes)
    if spec.lengths is not None and not is_whole:
        raise InvalidArgumentError(
            f"{field}.lengths is set, so the pooled axes must each be one chunk: "
            f"pass input.rechunk({dict.fromkeys(axes, -1)})"
        )
    shape, dtype, chunks = blanks["output"].shape[:-1], blanks["output"].dtype, list(input.chunks)
    if 0 in shape:
        return {kind: da.empty(shape, dtype=own.dtype, chunks=-1) for kind, own in blanks.items()}

    by_axis = [
        whole_chunks(c, (shape[axis],) if axis in axes else c) for axis, c in enumerate(chunks)
    ]
    dilation, padding, orders = spec.dilation or [1] * len(axes), [0] * len(axes), {}
    own = bare = replace(spec, **_NO_SIDES)
    if not is_whole:
        for i, axis in enumerate(axes):
            windows = _windows(spec, i, input.shape[axis], range(shape[axis]), dilation[i])
            windows, orders[axis], chunks[axis] = arrange(windows, chunks[axis])
            by_axis[axis] = runs(windows, chunks[axis], spec.reduction not in ("mode", "median"))
        padding = (spec.reduction == "avg" and spec.count_padding and spec.padding) or padding
        unset = (*PER_AXIS_FIELDS, "ceil_mode", "count_padding", "windows")
        own = replace(own, **{name: getattr(Spec, name) for name in unset})
        # Where the sizes divide, no cell is shared, but the output's dtype is still that by area.
        if spec.windows == "area":
            own = replace(own, output_dtype=dtype if dtype.kind not in "iu" else spec.output_dtype)
    inputs, sides = [input.rechunk(tuple(chunks))], {}
    for name in _NO_SIDES:
        if (given := getattr(spec, name)) is not None:
            side, sides[name] = _align(given, name == "mask", inputs[0], axes, f"{field}.{name}")
            inputs.append(side)
    by_area = (
        spec.windows == "area" and not is_whole and any(input.shape[a] % shape[a] for a in axes)
    )
    job = Job(pooler, own, is_whole, dtype, input.shape, axes, sides, dilation, padding, by_area)
    token = tokenize(pooler, bare, sides, *inputs)
    results = Graph(job, inputs, token).arrays(by_axis, blanks)
    for axis, order in orders.items():
        results = {kind: array[(*[slice(None)] * axis, order)] for kind, array in results.items()}
    return results


def _pool_masked(pooler: Pooler, input: Any, spec: Spec, blanks: Fields, field: str) -> Fields:
    if spec.mask is not None:
        raise InvalidArgumentError(
            f"{field}.mask is set, but the input is a masked array: use one of the masks"
        )
    counting = replace(spec, return_counts=True, mask=~da.ma.getmaskarray(input))
    results = _pool(pooler, da.ma.getdata(input), counting, blanks | {"counts": np.int64()}, field)
    empty = results["counts"] < (spec.min_count or 1)
    return {
        k: da.ma.masked_array(results[k], empty) if k != "counts" else results[k] for k in blanks
    }


def _align(side: Any, is_mask: bool, input: Any, axes: range, field: str) -> tuple[Any, Any]:
    """A mask or weights with the input's rank and chunks, and what undoes broadcasting."""
    if not (is_dask(side) or is_stored(side)):
        array = check_mask(side, field)
        is_bits = array.dtype == "bfloat16"  # They are the upper half of a float32's.
        side = (array.bits.astype("u4") << 16).view("f4") if is_bits else array.bits
    _check_chunks(side, field)
    choices = {len(own): own for own in (list(axes), sorted({0, *axes}), list(range(input.ndim)))}
    spanned = dict(zip(choices.get(len(side.shape), []), side.shape, strict=False))
    fits = all(n == input.shape[axis] or (n == 1 and not is_mask) for axis, n in spanned.items())
    if not (spanned and fits) or (is_mask and side.dtype.kind not in "biu"):
        shapes = " or ".join(str([input.shape[axis] for axis in own]) for own in choices.values())
        need = "be bool or an integer dtype, with" if is_mask else "have, but for axes of 1,"
        raise InvalidArgumentError(
            f"{field} is {side.dtype} {list(side.shape)}, but must {need} the shape {shapes}"
        )
    chunks = tuple(input.chunks[axis] if n > 1 else (n,) for axis, n in spanned.items())
    side = side.rechunk(chunks) if is_dask(side) else da.from_array(side, chunks)
    side = side.astype(bool) if is_mask else side
    every = range(input.ndim)
    index = tuple(slice(None) if axis in spanned else None for axis in every)
    return side[index], tuple(slice(spanned[axis]) if axis in spanned else 0 for axis in every)


def _windows(spec: Any, i: int, length: int, outputs: range, dilation: int) -> Any:
    """Those of the `i`th pooled axis."""
    if not spec.kernel:
        return spec.spans[i] if spec.spans else Regular(outputs, length, length, len(outputs))
    span, padding = dilation * (spec.kernel[i] - 1) + 1, spec.padding[i] if spec.padding else 0
    return Regular(outputs, (spec.stride or spec.kernel)[i], span, padding=padding)
