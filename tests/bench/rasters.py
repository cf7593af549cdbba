"""A chunked raster with NaN, against xarray's coarsen().mean() on Dask's threaded scheduler."""

import argparse
import math
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import xarray

import adaptpool.xarray
from tests.bench.results import Timing, memory, on_cpus, report
from tests.bench.timing import in_a_new_process, peak_mib

SIDE = 16000
# A chunk's side, and the output's. Where that does not divide the raster, coarsen trims it.
JOBS = ((2000, 400), (2048, 400), (2048, 333), (2048, 8000), (2048, 1), (512, 400))


def chunks_of(chunk):
    return da.core.normalize_chunks(chunk, (SIDE, SIDE))


def chunk_file(folder, block_id):
    return Path(folder, "{}.{}.npy".format(*block_id))


def save_raster(folder, chunk):
    rng, (heights, widths) = np.random.default_rng(0), chunks_of(chunk)
    for i, j in np.ndindex(len(heights), len(widths)):
        cells = rng.random((heights[i], widths[j]), np.float32)
        cells[cells < 0.01] = np.nan
        np.save(chunk_file(folder, (i, j)), cells)


def load_chunk(folder, block_id=None):
    return np.load(chunk_file(folder, block_id))


def open_raster(folder, chunk):
    meta = np.empty((0, 0), np.float32)
    cells = da.map_blocks(partial(load_chunk, folder), chunks=chunks_of(chunk), meta=meta)
    return xarray.DataArray(cells, dict.fromkeys("yx", np.arange(SIDE)), ("y", "x"))


def ours(raster, size):
    return adaptpool.xarray.pool(raster, "avg", {"y": size, "x": size})


def coarsen(raster, size):
    return raster.coarsen(y=SIDE // size, x=SIDE // size, boundary="trim").mean()


def check(means, raster, size):
    """The last window on the diagonal, and the first that crosses a chunk's border if any does."""
    for i in (size - 1, raster.chunks[0][0] * size // SIDE):
        cells, start, end = np.arange(SIDE), i * SIDE / size, (i + 1) * SIDE / size
        shares = xarray.DataArray(np.minimum(cells + 1, end) - np.maximum(cells, start), dims="x")
        window = slice(math.floor(start), math.ceil(end))
        shares = shares[window].chunk(2048)
        weights = shares * shares.rename(x="y")
        exact = raster[window, window].astype(np.float64).weighted(weights).mean()
        np.testing.assert_allclose(means[i, i], exact, rtol=32 * 2.0**-23)


def run(contender, folder, chunk, size, rounds):
    """Median seconds, with building the graph, and the most MiB that this process has held."""
    raster, seconds = open_raster(folder, chunk), []
    for _ in range(rounds):
        means = None
        start = time.perf_counter()
        means = contender(raster, size).values
        seconds.append(time.perf_counter() - start)
    peak = peak_mib()
    if contender is ours:
        check(means, raster, size)
    return statistics.median(seconds), peak


def compare(rounds):
    for chunk in dict(JOBS):
        with tempfile.TemporaryDirectory() as folder:
            save_raster(folder, chunk)
            for size in (size for own, size in JOBS if own == chunk):
                (seconds, mib), (its_seconds, its_mib) = (
                    in_a_new_process(run, each, folder, chunk, size, rounds)
                    for each in (ours, coarsen)
                )
                job = f"chunks of {chunk}, to {size}x{size}"
                yield Timing(job, on_cpus(), seconds, "xarray", its_seconds, memory(mib, its_mib))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    report("rasters", compare(parser.parse_args().rounds))


if __name__ == "__main__":
    main()
