"""Pools that leave cells out, dilate or use ceil_mode, in process, each beside its peer."""

import argparse
import math
import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

# First, since it sets how PyTorch's idle threads behave before PyTorch is loaded.
from tests.bench.engine import THREADS, each_thread_count, measure

# isort: split
import torch
import xarray
from torch.nn import functional

import adaptpool
from tests.bench.engine_peers import Call, check_equal, check_mean


@dataclass(frozen=True)
class Job:
    name: str
    ours: Call
    peers: Mapping[str, Call]
    nothing_left_out: Call | None = None


@dataclass(frozen=True)
class FixedPool:
    reduction: str
    shape: tuple[int, ...]
    kernel: int
    stride: int
    padding: int = 0
    dilation: int = 1
    ceil_mode: bool = False


FIXED_POOLS = (
    FixedPool("max", (32, 128, 1000), 3, 2, ceil_mode=True),
    FixedPool("avg", (32, 128, 1001), 4, 4, ceil_mode=True),
    FixedPool("max", (8, 64, 112, 112), 3, 2, ceil_mode=True),
    FixedPool("avg", (8, 256, 75, 75), 2, 2, ceil_mode=True),
    FixedPool("max", (2, 32, 16, 56, 56), 3, 2, ceil_mode=True),
    FixedPool("avg", (2, 32, 15, 57, 57), 2, 2, ceil_mode=True),
    FixedPool("max", (32, 128, 1000), 3, 1, padding=1, dilation=2),
    FixedPool("max", (8, 64, 112, 112), 3, 2, padding=1, dilation=2),
    FixedPool("max", (2, 256, 64, 64), 3, 1, padding=1, dilation=4),
    FixedPool("max", (2, 32, 16, 56, 56), 3, 2, padding=1, dilation=2),
)


def masked_means() -> Iterator[Job]:
    x = torch.randn(64, 256, 384)
    masks = {
        "padded on the left": torch.arange(256) >= torch.randint(256, (64, 1)),
        "10% scattered": torch.rand(64, 256) >= 0.1,
    }
    whole = partial(adaptpool.adaptive_avg_pool1d, x, 1, channels_last=True)

    def multiply_and_sum(weights: torch.Tensor, values: torch.Tensor = x) -> torch.Tensor:
        return (values * weights.mT).sum(1, keepdim=True) / weights.sum(2, keepdim=True)

    def bmm(weights: torch.Tensor) -> torch.Tensor:
        return torch.bmm(weights, x) / weights.sum(2, keepdim=True)

    for name, mask in masks.items():
        # A tokenizer's mask is int64. PyTorch is not charged for making floats of it.
        ours, weights = partial(whole, mask=mask.long()), mask[:, None].float()
        peers = {peer.__name__: partial(peer, weights) for peer in (multiply_and_sum, bmm)}
        exact, magnitude = (multiply_and_sum(weights, v.double()) for v in (x, x.abs()))
        for call in (ours, *peers.values()):
            check_mean(call(), exact, magnitude, name)
        yield Job(f"masked mean of [64,256,384], {name}", ours, peers, whole)


def rasters() -> Iterator[Job]:
    full = torch.rand(8000, 8000)
    x = full.masked_fill(torch.rand_like(full) < 0.01, math.nan)
    exact = x.view(400, 20, 400, 20).nanmean((1, 3), dtype=torch.float64)
    ours = partial(adaptpool.adaptive_avg_pool2d, x.numpy(), 400, ignore=math.nan)
    raster = xarray.DataArray(x.numpy(), dims=("y", "x"))

    def coarsen() -> xarray.DataArray:
        return raster.coarsen(y=20, x=20).mean()

    for means in (ours(), coarsen().values):
        check_mean(torch.from_numpy(means), exact, exact, "raster")
    whole = partial(adaptpool.adaptive_avg_pool2d, full.numpy(), 400)
    yield Job("[8000,8000] with 1% NaN to 400x400", ours, {"xarray": coarsen}, whole)


def fixed_pool(pool: FixedPool, channels_last: bool) -> Job:
    x, axes = torch.randn(pool.shape), len(pool.shape) - 2
    if channels_last:
        x = x.movedim(1, -1).contiguous().movedim(-1, 1)
    options = {"stride": pool.stride, "padding": pool.padding, "ceil_mode": pool.ceil_mode}
    if pool.dilation > 1:
        options["dilation"] = pool.dilation
    spec = adaptpool.Spec(pool.reduction, kernel=[pool.kernel] * axes, **options)
    function = getattr(functional, f"{pool.reduction}_pool{axes}d")
    peer = partial(function, kernel_size=pool.kernel, **options)

    name = f"{pool.reduction} of {list(pool.shape)}".replace(", ", ",")
    name += f", kernel {pool.kernel}, stride {pool.stride}, "
    name += "ceil_mode" if pool.ceil_mode else f"dilation {pool.dilation}"
    name += ", channels last" * channels_last
    (result,) = adaptpool.pool(x, spec)
    if pool.reduction == "avg":
        check_mean(result.output, peer(x.double()), peer(x.abs().double()), name)
    else:
        check_equal(result.output, peer(x.double()), name)
    return Job(name, partial(adaptpool.pool, x, spec), {"PyTorch": partial(peer, x)})


def fixed_pools(ceil_mode: bool) -> Iterator[Job]:
    for pool in FIXED_POOLS:
        if pool.ceil_mode == ceil_mode:
            yield from (fixed_pool(pool, channels_last) for channels_last in (False, True))


GROUPS = {
    "mask": masked_means,
    "ignore": rasters,
    "ceil_mode": partial(fixed_pools, ceil_mode=True),
    "dilation": partial(fixed_pools, ceil_mode=False),
}
COLUMNS = ("job", "ms", "fastest peer", "its ms", "speed", "time over nothing left out")


def compare(job: Job) -> list[float]:
    """Prints a row, and returns the fastest peer's time over ours at each thread count."""
    columns, speeds = [], []
    for _ in each_thread_count():
        seconds = measure({"ours": job.ours, "whole": job.nothing_left_out, **job.peers})
        ours, peer = seconds["ours"], min(job.peers, key=seconds.__getitem__)
        speeds.append(seconds[peer] / ours)
        cost = f"{ours / seconds['whole']:.2f}" if job.nothing_left_out else "-"
        times = (f"{ours * 1e3:.2f}", peer, f"{seconds[peer] * 1e3:.2f}")
        columns.append((*times, f"{speeds[-1]:.2f}", cost))
    cells = (" / ".join(figures) for figures in zip(*columns, strict=True))
    print("|", " | ".join((job.name, *cells)), "|", flush=True)
    return speeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    print(f"PyTorch {torch.__version__}, xarray {xarray.__version__}; float32.", end=" ")
    print("Threads:", " / ".join(map(str, THREADS)))
    for group in parser.parse_args().only:
        torch.manual_seed(0)
        print("\n|", " | ".join(COLUMNS), "|\n|" + " --- |" * len(COLUMNS))
        speeds = zip(*map(compare, GROUPS[group]()), strict=True)
        means = " / ".join(f"{statistics.geometric_mean(each):.2f}" for each in speeds)
        print(f"\nGeometric mean of the speeds, {group}: {means}")


if __name__ == "__main__":
    main()
