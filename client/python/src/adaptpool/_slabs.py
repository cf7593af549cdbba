"""Reading an array that need not be in memory, such as Zarr's or h5py's, a slab at a time."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

# A stored chunk is decoded once for each slab that crosses it, so larger slabs are quicker.
_SLAB_BYTES = 128 << 20


def is_stored(source: Any) -> bool:
    """Whether `source` can be read in slices, and is too large to be read as one."""
    return (
        hasattr(source, "chunks")
        and isinstance(getattr(source, "dtype", None), np.dtype)
        and math.prod(source.shape) * source.dtype.itemsize > _SLAB_BYTES
    )


def slabs(source: Any) -> Iterator[tuple[slice, ...]]:
    """Indices that cover `source` in row-major order, in whole chunks if those fit."""
    shape, most = source.shape, _SLAB_BYTES // source.dtype.itemsize
    axis = next(i for i in range(len(shape)) if math.prod(shape[i + 1 :]) <= most)
    step = most // math.prod(shape[axis + 1 :])
    chunk = int(np.max(source.chunks[axis])) if isinstance(source.chunks, tuple) else 1
    step = step - step % chunk or step
    for outer in np.ndindex(*shape[:axis]):
        for start in range(0, shape[axis], step):
            yield (*(slice(i, i + 1) for i in outer), slice(start, start + step))
