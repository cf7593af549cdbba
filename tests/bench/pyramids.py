"""Overviews of a raster against GDAL, and a Zarr volume to OME-Zarr against ngff-zarr."""

import argparse
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import adaptpool
from adaptpool import Spec
from tests.bench.labels import blobs
from tests.bench.results import Timing, against_fastest, memory, on_cpus, on_threads, report
from tests.bench.timing import in_a_new_process, measure, peak_mib

SIDE, BLOCK = 10240, 10
VOLUME, CHUNK, LEVELS = 1024, 128, 4
# The first is Zarr's default, with which most of the time goes to compression.
CODECS = ("zstd", "lz4")


def rasters():
    """Each job's name, cells, no-data, and reduction by our name and by GDAL's."""
    classes = blobs((SIDE, SIDE), "uint8") % 12
    yield "mode of uint8", classes, 0, "mode", "mode"
    heights = np.random.default_rng(0).integers(4000, size=classes.shape, dtype=np.int16)
    heights[classes == 0] = -9999
    yield "avg of int16", heights, -9999, "avg", "average"


def check_overview(ours, theirs, cells, spec):
    """GDAL rounds halves away from zero, and breaks a mode's ties by position."""
    if spec.reduction == "avg":
        np.testing.assert_allclose(ours, theirs, atol=1)
        return
    blocks = cells.reshape(SIDE // BLOCK, BLOCK, -1, BLOCK)
    counts = [(blocks == own[:, None, :, None]).sum((1, 3)) for own in (ours, theirs)]
    np.testing.assert_array_equal(*counts)


def run_overviews():
    import rasterio

    for name, cells, fill, reduction, method in rasters():
        dtype = cells.dtype.name if reduction == "avg" else None
        spec = Spec(reduction, kernel=(BLOCK, BLOCK), ignore=fill, output_dtype=dtype)
        grid = {"height": SIDE, "width": SIDE, "transform": rasterio.Affine.scale(2, -2)}
        with rasterio.open("", "w+", "MEM", count=1, dtype=cells.dtype, nodata=fill, **grid) as tif:
            tif.write(cells, 1)
            shape, resampling = (SIDE // BLOCK,) * 2, rasterio.enums.Resampling[method]
            gdal = partial(tif.read, 1, out_shape=shape, resampling=resampling)
            ours = partial(adaptpool.pool, cells, spec)
            check_overview(ours()[0].output, gdal(), cells, spec)
            for threads in (1, 2):
                adaptpool.set_num_threads(threads)
                with rasterio.Env(GDAL_NUM_THREADS=threads):
                    seconds = measure({"adaptpool": ours, "GDAL": gdal}, rounds=2)
                job = f"overview {name} [{SIDE},{SIDE}], blocks of {BLOCK} with no-data"
                yield against_fastest(job, on_threads(threads), seconds)


def save_volume(path, codec):
    """A camera's noise on bright blobs. Each contender compresses its levels as this is."""
    import zarr

    compressors = "auto" if codec == "zstd" else zarr.codecs.BloscCodec(cname=codec)
    grid = {"shape": (VOLUME,) * 3, "chunks": (CHUNK,) * 3}
    volume = zarr.create_array(path, dtype="uint16", compressors=compressors, **grid)
    cells = blobs((CHUNK, VOLUME, VOLUME), "uint16") >> 5
    cells += np.random.default_rng(0).integers(32, size=cells.shape, dtype="uint16")
    for z in range(0, VOLUME, CHUNK):
        volume[z : z + CHUNK] = cells + z


def with_ome_zarrs_writer(source, target, compressors):
    import dask.array as da
    import zarr
    from ome_zarr.writer import write_multiscale

    yield
    volume = da.from_zarr(source)
    levels = [volume, *adaptpool.pyramid(volume, "avg", (2, 2, 2), LEVELS)]
    write_multiscale(
        levels,
        zarr.open_group(target, mode="w"),
        axes="zyx",
        storage_options={"compressors": compressors},
    )
    yield "s1"


def with_ngff_zarr(source, target, compressors, method="dask_bin_shrink", is_ours=False):
    """If the levels are ours, it only makes the store, and reads and writes the chunks."""
    import dask.array as da
    import ngff_zarr

    yield
    volume = da.from_array(ngff_zarr.open_array(source), CHUNK)
    image = ngff_zarr.to_ngff_image(volume, dims=tuple("zyx"))
    factors = [2 ** (n + 1) for n in range(LEVELS)]
    plan = ngff_zarr.to_multiscales(image, factors, ngff_zarr.Methods(method), CHUNK, cache=False)
    ngff_zarr.to_ngff_zarr(target, plan, "0.5", metadata_only=is_ours, compressors=compressors)
    paths = [level.path for level in plan.metadata.datasets]
    if is_ours:
        levels = [volume, *adaptpool.pyramid(volume, "avg", (2, 2, 2), LEVELS)]
        da.store(levels, [ngff_zarr.open_array(f"{target}/{path}") for path in paths], lock=False)
    yield paths[1]


def with_tensorstore(source, target, _compressors):
    """It writes no OME metadata, and makes each level from the last, so it rounds again."""
    import tensorstore as ts

    def open_array(path, **options):
        return ts.open({"driver": "zarr3", "kvstore": f"file://{path}"}, **options).result()

    yield
    level = open_array(source)
    for n in range(LEVELS + 1):
        means = ts.downsample(level, [2] * 3, "mean") if n else level
        like = {"chunk_layout": level.chunk_layout, "codec": level.codec, "dtype": level.dtype}
        level = open_array(f"{target}/{n}", create=True, shape=means.shape, **like)
        level.write(means).result()
    yield "1"


CONTENDERS = {
    "adaptpool and ngff-zarr": partial(with_ngff_zarr, is_ours=True),
    "adaptpool and ome-zarr": with_ome_zarrs_writer,
    "ngff-zarr on Dask": with_ngff_zarr,
    "ngff-zarr on ITK": partial(with_ngff_zarr, method="itkwasm_bin_shrink"),
    "tensorstore": with_tensorstore,
}


def run_contender(name, source, target):
    """Seconds and MiB. A contender yields after its imports, and then the path of level 1."""
    import zarr

    volume = zarr.open_array(source)
    steps = CONTENDERS[name](source, target, volume.compressors)
    next(steps)
    start = time.perf_counter()
    path = next(steps)
    figures = time.perf_counter() - start, peak_mib()
    means = volume[-200:, -200:, -200:].reshape((100, 2) * 3).mean((1, 3, 5))
    level = zarr.open_array(f"{target}/{path}")
    assert list(map(type, level.compressors)) == list(map(type, volume.compressors))
    np.testing.assert_allclose(
        level[-100:, -100:, -100:], means.round(), atol="adaptpool" not in name
    )
    shutil.rmtree(target)
    return figures


def run_volume(codec):
    with tempfile.TemporaryDirectory() as folder:
        source, target = (str(Path(folder, name)) for name in ("volume", "levels"))
        in_a_new_process(save_volume, source, codec)
        runs = {name: in_a_new_process(run_contender, name, source, target) for name in CONTENDERS}
    ours = {name: runs.pop(name) for name in CONTENDERS if "adaptpool" in name}
    # A peer that writes OME-Zarr, and one that writes only its arrays.
    for peer in (min(runs.keys() - {"tensorstore"}, key=runs.get), "tensorstore"):
        its_seconds, its_mib = runs[peer]
        for name, (seconds, mib) in ours.items():
            job = f"{codec} by {name}, against {peer.split()[0]}"
            yield Timing(job, on_cpus(), seconds, peer, its_seconds, memory(mib, its_mib))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["overviews", "volume"])
    parser.add_argument("--codec", nargs="+", choices=CODECS, default=CODECS)
    options = parser.parse_args()
    if options.only != "volume":
        report("overviews", run_overviews())
    if options.only != "overviews":
        report("volume", (timing for codec in options.codec for timing in run_volume(codec)))


if __name__ == "__main__":
    main()
