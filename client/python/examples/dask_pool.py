"""Pools a Dask array on adaptpool servers, each worker sending its own blocks."""

from typing import Any

import dask.array as da
import numpy as np

import adaptpool


def max_pool2d(client: adaptpool.Client, maps: Any, output_size: tuple[int, int]) -> Any:
    """Lazily pools the last two axes of the Dask array `maps`."""
    # A window may cross any boundary inside a plane, so only the kept axes stay chunked.
    maps = maps.rechunk({-2: -1, -1: -1})
    return da.map_blocks(
        client.adaptive_max_pool2d,
        maps,
        output_size=output_size,
        chunks=(*maps.chunks[:-2], *output_size),
        # Without this, Dask would call the server with a dummy block to learn the dtype.
        meta=np.empty((0,) * maps.ndim, maps.dtype),
    )


if __name__ == "__main__":
    features = da.ones((64, 256, 28, 28), dtype="float32", chunks=(4, 256, 28, 28))
    print(max_pool2d(adaptpool.Client(), features, (7, 7)).compute().shape)
