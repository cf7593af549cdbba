"""Jobs of the engine benchmark that have one peer of their own. Each gives the calls to time."""

from dataclasses import replace
from functools import partial

import torch

import adaptpool
from adaptpool import Spec
from tests.bench import engine_peers
from tests.bench.engine_peers import Call, check_equal, check_mean, ours, pytorch, random_input
from tests.bench.workloads import Workload


def stem_pool() -> tuple[Call, Call]:
    """ResNet's stem pool, against PyTorch"""
    x = torch.randn(32, 64, 112, 112)
    call = partial(adaptpool.pool, x, Spec("max", kernel=(3, 3), stride=2, padding=1))
    peer = partial(torch.max_pool2d, x, 3, 2, 1)
    check_equal(call()[0].output, peer(), "stem")
    return call, peer


def regions() -> tuple[Call, Call]:
    """1,000 boxes with indices, against torchvision"""
    import torchvision  # noqa: F401 - registers the operator

    x = torch.randn(1, 256, 50, 76)
    corners = (torch.rand(1000, 2, 2) * torch.tensor([75, 49])).sort(dim=1).values
    boxes = torch.cat([torch.zeros(1000, 1), corners.flatten(1)], dim=1)
    call = partial(adaptpool.pool, x, Spec("max", (7, 7), return_indices=True, regions=boxes))
    peer = partial(torch.ops.torchvision.roi_pool, x, boxes, 1.0, 7, 7)
    (result,), (values, indices) = call(), peer()
    check_equal(result.output, values, "regions")
    check_equal(result.indices, indices, "regions")
    return call, peer


def masked_mean() -> tuple[Call, Call]:
    """masked mean, against PyTorch's mask, sum and divide"""
    x = torch.randn(64, 256, 384)
    lengths = torch.randint(1, 257, (64,))
    mask = (torch.arange(256) < lengths[:, None]).unsqueeze(-1).float()
    call = partial(adaptpool.adaptive_avg_pool1d, x, 1, axis=1, lengths=lengths)

    def peer(values: torch.Tensor = x) -> torch.Tensor:
        return (values * mask).sum(1) / mask.sum(1)

    check_mean(call()[:, 0], peer(x.double()), peer(x.abs().double()), "mask")
    return call, peer


def pyramid() -> tuple[Call, Call]:
    """the 1, 2, 3, 6 pyramid, against its 6x6 level"""
    x = torch.rand(2, 2048, 60, 60)
    levels = (1, 2, 3, 6)
    call = partial(adaptpool.pool, x, [Spec("avg", (size, size)) for size in levels])
    for size, result in zip(levels, call(), strict=True):
        exact = torch.nn.functional.adaptive_avg_pool2d(x.double(), size)
        check_mean(result.output, exact, exact, "pyramid")
    return call, partial(adaptpool.adaptive_avg_pool2d, x, 6)


def _against_pytorch(work: Workload) -> tuple[Call, Call]:
    x = random_input(work)
    engine_peers.check(work, x)
    return ours(work, x), pytorch(work, x)


def tiny() -> tuple[Call, Call]:
    """`[1,3,32]` to 16, against PyTorch"""
    return _against_pytorch(Workload("tiny", "max", "float32", False, (1, 3, 32), (16,), False))


def one_head() -> tuple[Call, Call]:
    """`[1,2048,7,7]` to 1, against PyTorch"""
    return _against_pytorch(
        Workload("one", "avg", "float32", False, (1, 2048, 7, 7), (1, 1), False)
    )


def tenfold() -> tuple[Call, Call]:
    """a 1.28 GB signal, against one of 128 MB"""
    work = Workload("tenfold", "max", "float32", False, (1, 1, 32_000_000), (2000,), True)
    x = random_input(work)
    engine_peers.check(work, x)
    call = ours(work, x.repeat(1, 1, 10))
    # Each tenth of the large signal is the small one, in windows ten times as wide.
    exact = pytorch(replace(work, size=(200,), indices=False), x)().repeat(1, 1, 10)
    check_equal(call()[0], exact, "tenfold")
    return call, ours(work, x)


SPECIAL_JOBS = (stem_pool, regions, masked_mean, pyramid, tiny, one_head, tenfold)
