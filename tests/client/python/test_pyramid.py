import asyncio
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
import zarr

import adaptpool
from adaptpool import InvalidArgumentError, _slabs

X = np.random.default_rng(0).integers(2**16, size=(2, 21, 30), dtype=np.uint16)


def by_blocks(reduce, x, side):
    rows, columns = (range(0, n, side) for n in x.shape[1:])
    blocks = [[reduce(x[:, i : i + side, j : j + side], (1, 2)) for j in columns] for i in rows]
    return np.moveaxis(blocks, -1, 0)


def rounded_mean(x, axes):
    return x.mean(axes).round().astype(x.dtype)


def lower_median(x, axes):
    return np.quantile(x, 0.5, axes, method="lower")


def assert_same(levels, expected):
    for level, own in zip(levels, expected, strict=True):
        assert level.dtype == own.dtype
        np.testing.assert_array_equal(level, own)


@pytest.mark.parametrize("x", [X, da.from_array(X, (1, 9, 16))], ids=["in_memory", "chunked"])
def test_a_level_comes_from_the_input_but_a_medians_from_the_level_before(pooler, x):
    for reduction, reduce in {"avg": rounded_mean, "sum": np.sum, "min": np.min}.items():
        expected = [by_blocks(reduce, X, 3**n) for n in (1, 2, 3, 4)]
        assert_same(pooler.pyramid(x, reduction, (1, 3, 3), 4), expected)
    first = by_blocks(lower_median, X, 2)
    assert_same(
        pooler.pyramid(x, "median", (1, 2, 2), 2), [first, by_blocks(lower_median, first, 2)]
    )


def test_the_asyncio_client_makes_levels_in_turn(server):
    call = adaptpool.AsyncClient(server.address).pyramid([7, 7, 7, 1, 2, 2, 3, 3], "mode", [2], 3)
    assert [level.tolist() for level in asyncio.run(call)] == [[7, 1, 2, 3], [1, 2], [1]]


@pytest.mark.parametrize("reduction", ["avg", "mode"])
def test_no_data_is_left_out_of_every_level(pooler, reduction):
    x = np.uint8([0, 0, 0, 6, 0, 0, 0, 0])
    levels = pooler.pyramid(x, reduction, [2], 2, ignore=0)
    assert [level.tolist() for level in levels] == [[0, 6, 0, 0], [6, 0]]
    for masked in (np.ma.masked_equal(x, 0), da.ma.masked_equal(da.from_array(x, 3), 0)):
        (levels,) = dask.compute(pooler.pyramid(masked, reduction, [2], 2))
        assert [level.tolist() for level in levels] == [[None, 6, None, None], [6, None]]


@pytest.mark.parametrize("reduction", ["avg", "mode"])
def test_lazy_levels_go_to_zarr_together_from_one_read_of_each_chunk(reduction):
    reads = []
    x = da.from_array(X, (2, 7, 9)).map_blocks(lambda c: reads.append(c) or c, meta=X[:0])
    levels = adaptpool.pyramid(x, reduction, (1, 2, 2), 3)
    assert not reads
    assert levels[0].chunks == ((2,), (7, 4), (9, 6))
    stores = [zarr.zeros(own.shape, chunks=own.chunksize, dtype=own.dtype) for own in levels]
    da.store(levels, stores)
    assert len(reads) == x.npartitions
    assert_same([own[...] for own in stores], adaptpool.pyramid(X, reduction, (1, 2, 2), 3))


@pytest.mark.parametrize("reduction", ["avg", "mode"])
@pytest.mark.parametrize("kind", ["zarr", "mapped"])
def test_a_stored_input_is_never_held_whole(kind, reduction, monkeypatch, tmp_path):
    monkeypatch.setattr(_slabs, "_SLAB_BYTES", 2**20)
    if kind == "zarr":
        x = zarr.zeros((2**13, 2**11), chunks=(2**9, 2**11), dtype="u1")
    else:
        x = np.memmap(tmp_path / "cells", "u1", "w+", shape=(2**13, 2**11))
    x[-16:, -16:] = 5
    tracemalloc.start()
    try:
        _, coarsest = adaptpool.pyramid(x, reduction, (4, 4), 2)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (coarsest.sum(), coarsest[-1, -1]) == (5, 5)
    assert peak < x.nbytes / 2


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("avg", 2, 1), {}, "factors is 2, but the input needs one .* its 4 axes"),
        (("avg", (1, 0, 2, 2), 1), {}, "factors is"),
        (("avg", (1, 1, 1, 1), 1), {}, "1 to 3 neighbours are above 1"),
        (("avg", (2, 1, 1, 2), 1), {}, "1 to 3 neighbours are above 1"),
        (("avg", (1, 1, 2, 2), 0), {}, "levels is 0"),
        (("mean", (1, 1, 2, 2), 1), {}, "reduction is 'mean'"),
        (("max", (1, 1, 2, 2), 1), {"output_dtype": "f4"}, "output_dtype"),
    ],
)
def test_a_wrong_pyramid_is_refused_by_name(arguments, options, message):
    with pytest.raises(InvalidArgumentError, match=message):
        adaptpool.pyramid(np.ones((2, 2, 2, 2)), *arguments, **options)
