"""A large array that is not in memory is read a slab at a time."""

import asyncio
import tracemalloc

import dask.array as da
import numpy as np
import pytest
import zarr

import adaptpool
from adaptpool import Request, Spec, _slabs


def test_a_large_zarr_array_is_never_held_whole():
    stored = zarr.zeros((2, 2**13, 2**12), chunks=(1, 2**10, 2**12), dtype="f8")
    stored[1, -1, -1] = 7
    tracemalloc.start()
    try:
        y = adaptpool.adaptive_max_pool2d(stored, 1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert y.ravel().tolist() == [0, 7]
    assert peak < 0.7 * stored.nbytes


@pytest.mark.parametrize("slab_bytes", [48, 300, 2000])
def test_every_call_reads_slabs_in_order(client, monkeypatch, slab_bytes):
    x = np.random.default_rng(0).integers(999, size=(5, 9, 14)).astype(">i4")
    stored, spec = zarr.array(x, chunks=(2, 4, 14)), Spec("sum", (2, 3), axis=0, windows="overlap")
    (expected,) = adaptpool.pool(x, spec)
    monkeypatch.setattr(_slabs, "_SLAB_BYTES", slab_bytes)
    monkeypatch.setattr("adaptpool._remote.calls._STREAM_ABOVE_BYTES", slab_bytes)
    monkeypatch.delattr(zarr.Array, "__array__")
    results = [
        adaptpool.pool(stored, spec),
        client.pool(stored, spec),
        *client.pool_batch([Request(stored, spec), Request(da.from_array(x, 5), spec)]),
        *client.pool_batch(iter([Request(stored, spec)])),
        asyncio.run(adaptpool.AsyncClient(client.target).pool(stored, spec)),
    ]
    for (result,) in results:
        np.testing.assert_array_equal(result.output, expected.output)


def test_a_failed_read_is_raised_as_it_is(pooler, monkeypatch, tmp_path):
    monkeypatch.setattr(_slabs, "_SLAB_BYTES", 2**20)
    stored = zarr.array(np.ones(2**20), chunks=(2**17,), store=str(tmp_path))
    next(tmp_path.rglob("5")).write_bytes(b"not a chunk" * 9)
    with pytest.raises(RuntimeError, match="decompression"):
        pooler.adaptive_avg_pool1d(stored, 1)


def test_masked_chunks_do_not_lose_their_mask_where_they_are_computed(client):
    x = da.ma.masked_less(da.arange(4.0, chunks=3), 2)
    ((result,),) = client.pool_batch([Request(x, Spec("avg", 1))])
    assert result.output == [2.5]
