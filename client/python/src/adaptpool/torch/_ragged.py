"""Pools that take tensors besides their input: masks, lengths, offsets, spans and boxes."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.utils._pytree import tree_map

from adaptpool import _local
from adaptpool._spec import Size
from adaptpool.torch import _composite, _native, _operators, _pooling
from adaptpool.torch._native import Pooling

Reduction: TypeAlias = Literal["avg", "sum", "max", "min"]
_REDUCTIONS = get_args(Reduction)
_OPTIONS_DOC = """

    Args:
        mask: 0 leaves a cell out. It holds booleans, integers, or floats of 0 and 1. Its shape is
            that of the pooled axes; or of axis 0 and then those; or the input's, in which any
            other axis may be 1. A window with no cell left gives 0, at index -1.
        lengths: For each item of axis 0, the length at which its first pooled axis ends.
        channels_last: Pool the axes before the last one.
    """


def _check_input(input: Any, rank: int) -> None:
    if not (_pooling.is_dense_float(input) and input.ndim >= rank):
        given = f"{input.dtype} with {input.ndim} axes" if torch.is_tensor(input) else type(input)
        raise RuntimeError(
            f"input is {given}, but must be a dense tensor of floats of rank {rank} or more; "
            "outside adaptpool.torch, the functions take any array"
        )


def _tensor(value: Any, input: Tensor, dtype: Any = None) -> Tensor:
    """`dtype` is for what is not a tensor yet."""
    if isinstance(value, np.ndarray):
        value = value.copy()  # PyTorch takes no negative strides.
    tensor = value if isinstance(value, Tensor) else torch.tensor(value, dtype=dtype)
    if tensor.is_complex():
        raise RuntimeError(f"a pool takes no tensor of {tensor.dtype}")
    return tensor.to(input.device)


def _integers(value: Any, input: Tensor, name: str, *shape: int | str) -> Any:
    """`value` as a tensor of that shape, in which a letter stands for any length.

    Lengths may also be whole floats, which the sum of a mask of floats gives.
    """
    if value is None:
        return None
    tensor = _tensor(value, input)
    if not isinstance(value, Tensor) and tensor.ndim == 1 and len(value) == 0:
        tensor = tensor.long().view(0, *shape[1:])
    fits = tensor.ndim == len(shape) and all(
        isinstance(n, str) or n == tensor.shape[axis] for axis, n in enumerate(shape)
    )
    is_float = tensor.is_floating_point()
    if not fits or (is_float and name != "lengths") or tensor.dtype == torch.bool:
        raise RuntimeError(
            f"{name} is {tensor.dtype} {list(tensor.shape)}, but must be integers "
            f"[{', '.join(map(str, shape))}]"
        )
    return tensor.detach() if is_float else tensor.long()


def _mask(mask: Any, input: Tensor, first: int, axes: int) -> Any:
    """The mask in the least shape that the engine takes. `first` counts from the end."""
    if mask is None:
        return None
    mask, shape, first = _tensor(mask, input), list(input.shape), input.ndim + first
    if mask.requires_grad and torch.is_grad_enabled():
        raise RuntimeError("mask requires a gradient, but a pool gives it none: pass mask.detach()")
    pooled, batch = list(range(first, first + axes)), [0] if first > 0 else []
    forms = {axes: pooled, axes + len(batch): batch + pooled, len(shape): range(len(shape))}
    own = dict(zip(forms.get(mask.ndim, ()), mask.shape, strict=False))
    if not own or not all(n == shape[a] or (a not in pooled and n == 1) for a, n in own.items()):
        shapes = " or ".join(str([shape[axis] for axis in form]) for form in forms.values())
        raise RuntimeError(
            f"mask is {list(mask.shape)}, but must be {shapes}, in which an axis that is not "
            "pooled may be 1"
        )
    if all(axis in batch + pooled or n == 1 for axis, n in own.items()):
        mask = mask[tuple(slice(None) if axis in batch + pooled else 0 for axis in own)]
    return mask.expand([shape[axis] for axis in forms[mask.ndim]])


def _pool(input: Tensor, pooling: Pooling, return_indices: bool, index_dtype: Any) -> Any:
    if pooling.reduction == "mean":
        raise RuntimeError("reduction is 'mean'; for a mean, write \"avg\"")
    if pooling.reduction not in _REDUCTIONS:
        raise RuntimeError(
            f'reduction is {pooling.reduction!r}, but must be "avg", "sum", "max" or "min"; '
            "outside adaptpool.torch there are also mode and median"
        )
    if return_indices and not pooling.picks():
        raise RuntimeError(f"return_indices is set, but {pooling.reduction} has no indices")
    if _is_eager(input, pooling):
        try:
            job, records = _operators.eager_job(input, pooling, return_indices)
        except ValueError as error:
            raise _operators.as_pytorchs(error) from None
        results = _run(job, records, input, pooling, return_indices)
    # The operator also knows the shapes for a meta tensor, which has no offsets to read.
    elif input.is_meta or _pooling.is_for_engine(input, input.ndim - 1):
        results = _pooling.pool(input, pooling, return_indices)
    else:
        results = _composite.pool(input, pooling, return_indices)
    return _pooling.narrow_indices(
        results, input, index_dtype, pooling.axes(), pooling.first_axis()
    )


def _is_eager(input: Tensor, pooling: Pooling) -> bool:
    """Whether the call needs no conversion, nor the dispatcher, which outlasts a small job."""
    return (
        not is_dynamo_compiling()
        and all(map(_local.engine.is_plain, (input, *pooling.tensors())))
        and input.is_contiguous()
        and input.numel() > 0
        and pooling.axes() < 3
    )


def _run(job: Any, records: bool, input: Tensor, pooling: Pooling, return_indices: bool) -> Any:
    if records:
        return _operators.recorded(job, pooling.pooled_shape(input), pooling, return_indices)(input)
    return job.run(input, None, _native.entries(pooling.mask))


def _adaptive_pooling(
    reduction: str, axes: int, input: Tensor, size: Any, mask: Any, lengths: Any, last: bool
) -> Pooling:
    first, sizes = -axes - bool(last), _pooling.per_axis(size, axes)
    _check_input(input, -first + (lengths is not None))
    if not _pooling.are_sizes([1 if n is None else n for n in sizes], axes):
        raise RuntimeError(f"output_size is {size!r}, but must have 1 or {axes} sizes above 0")
    if lengths is not None and sizes[0] is None:
        raise RuntimeError("output_size[0] is None, but with lengths that axis needs a size")
    return Pooling(
        reduction,
        [input.shape[first + i] if n is None else n for i, n in enumerate(sizes)],
        axis=first,
        mask=_mask(mask, input, first, axes),
        lengths=_integers(lengths, input, "lengths", input.shape[0]),
    )


def _usual_job(input: Any, indices: Any, reduction: str, axes: int, size: Any, rest: Any) -> Any:
    """For `engine.recall`: what does a masked pool's work, if the mask needs only a new shape."""
    given = rest["mask"]
    pooling = _adaptive_pooling(reduction, axes, input, size, given, None, rest["last"])
    mask: Any = pooling.mask
    if not (_is_eager(input, pooling) and torch.is_tensor(given) and given.numel() == mask.numel()):
        return None
    job, records = _operators.eager_job(input, pooling, indices)
    if not (records or mask.is_floating_point()):
        return job
    shape, bare = mask.shape, pooling._replace(mask=None)
    return lambda x, own: _run(job, records, x, bare._replace(mask=own.view(shape)), indices)


def adaptive_pool(
    reduction: str,
    axes: int,
    input: Tensor,
    output_size: Any,
    mask: Any,
    lengths: Any,
    channels_last: bool,
    return_indices: bool = False,
    index_dtype: Any = "int64",
) -> Any:
    if mask is None and lengths is None:
        if channels_last:
            _check_input(input, axes + 1)
            input = input.movedim(-1, -axes - 1)
        results = _pooling.adaptive_pool(reduction, axes, input, output_size, return_indices)
        results = _pooling.narrow_indices(results, input, index_dtype, axes)
        if not channels_last:
            return results
        return tree_map(lambda each: each.movedim(-axes - 1, -1).contiguous(), results)
    if lengths is None and index_dtype == "int64" and not is_dynamo_compiling():
        call = return_indices, reduction, axes, output_size, {"mask": mask, "last": channels_last}
        if (usual := _local.engine.recall(_usual_job, input, call)) is not None:
            return usual
    pooling = _adaptive_pooling(reduction, axes, input, output_size, mask, lengths, channels_last)
    return _pool(input, pooling, return_indices, index_dtype)


def adaptive_avg_pool(
    axes: int,
    input: Tensor,
    output_size: Size,
    *,
    mask: Any = None,
    lengths: Any = None,
    channels_last: bool = False,
) -> Any:
    if mask is None and lengths is None and not channels_last:
        return _pooling.adaptive_pool("avg", axes, input, output_size)
    return adaptive_pool("avg", axes, input, output_size, mask, lengths, channels_last)


def adaptive_max_pool(
    axes: int,
    input: Tensor,
    output_size: Size,
    return_indices: bool = False,
    *,
    mask: Any = None,
    lengths: Any = None,
    channels_last: bool = False,
    index_dtype: Any = "int64",
) -> Any:
    if mask is None and lengths is None and not channels_last and index_dtype == "int64":
        return _pooling.adaptive_pool("max", axes, input, output_size, return_indices)
    options = mask, lengths, channels_last, return_indices, index_dtype
    return adaptive_pool("max", axes, input, output_size, *options)


adaptive_avg_pool.__doc__ = "As `torch.nn.functional.{name}`, with more options." + _OPTIONS_DOC
adaptive_max_pool.__doc__ = f"{adaptive_avg_pool.__doc__}    index_dtype: int64 or int32.\n"


def segment_pool(
    input: Tensor,
    reduction: Reduction,
    *,
    offsets: Any = None,
    spans: Any = None,
    axis: int = 0,
    mask: Any = None,
    return_indices: bool = False,
    index_dtype: Any = "int64",
) -> Any:
    """Pools each segment of one axis to one cell. An empty segment gives 0, at index -1.

    Args:
        reduction: "avg", "sum", "max" or "min".
        offsets: K+1 integers that never decrease. Segment i is `offsets[i]:offsets[i + 1]`.
        spans: In their place, [K,2] integers with rows of (start, end), which may overlap.
        mask: 0 leaves a cell out, as in `adaptive_avg_pool1d`.
        return_indices: For max and min, give the pair (output, positions on the axis).
        index_dtype: int64 or int32.
    """
    _check_input(input, 1)
    if not -input.ndim <= axis < input.ndim:
        raise RuntimeError(f"axis is {axis}, which the input {list(input.shape)} lacks")
    if (offsets is None) == (spans is None):
        raise RuntimeError("segment_pool needs either offsets or spans, and not both")
    first = axis % input.ndim - input.ndim
    offsets = _integers(offsets, input, "offsets", "K+1")
    if offsets is not None and offsets.shape[0] == 0:
        raise RuntimeError("offsets is empty, but K segments have K+1")
    spans, mask = _integers(spans, input, "spans", "K", 2), _mask(mask, input, first, 1)
    pooling = Pooling(reduction, [], axis=first, mask=mask, offsets=offsets, spans=spans)
    return _pool(input, pooling, return_indices, index_dtype)


def _as_rows(item: Tensor, image: int) -> Tensor:
    """An item of a list of boxes as [n,5]. It is one whole row, or else an image's boxes."""
    if item.ndim == 1 and item.shape[0] in (0, 5):
        return item.reshape(-1, 5)
    if item.ndim != 2 or item.shape[1] != 4:
        raise RuntimeError(f"boxes[{image}] is {list(item.shape)}, but must be [n,4] or [5]")
    return F.pad(item, (1, 0), value=image)


def roi_pool(
    input: Tensor,
    boxes: Tensor | Sequence[Tensor],
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    *,
    reduction: Reduction = "max",
    return_indices: bool = False,
    index_dtype: Any = "int64",
) -> Any:
    """As `torchvision.ops.roi_pool`: pools K boxes of [N,C,H,W] to [K,C,*output_size].

    Args:
        boxes: [K,5] with rows of (image, x1, y1, x2, y2), or a list with [n,4] for each image.
        spatial_scale: What the corners are multiplied by.
        reduction: "max", "min", "avg" or "sum". A bin outside the map gives 0, at index -1.
        return_indices: For max and min, give the pair (output, positions in the map).
        index_dtype: int64 or int32.
    """
    _check_input(input, 4)
    real, sizes = torch.promote_types(input.dtype, torch.float32), _pooling.per_axis(output_size, 2)
    if isinstance(boxes, (list, tuple)):
        rows = [_as_rows(_tensor(each, input, real).to(real), i) for i, each in enumerate(boxes)]
        boxes = torch.cat(rows) if rows else torch.zeros(0, 5)
    regions = _tensor(boxes, input, real).detach().to(real)
    if input.ndim != 4 or regions.ndim != 2 or regions.shape[1] != 5:
        raise RuntimeError(
            f"input is {list(input.shape)} and boxes are {list(regions.shape)}, but they must be "
            "[N,C,H,W] and either [K,5] or a list of [n,4]"
        )
    if not _pooling.are_sizes(sizes, 2):
        raise RuntimeError(f"output_size is {output_size!r}, but must have 1 or 2 sizes above 0")
    pooling = Pooling(reduction, sizes, regions=regions, spatial_scale=float(spatial_scale))
    return _pool(input, pooling, return_indices, index_dtype)


# torch.fx records a call as one node. A layer that is traced alone has a proxy for its mask.
torch.fx.wrap("adaptive_pool")
