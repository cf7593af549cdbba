"""Regions, through the server, against torchvision's roi_pool."""

import numpy as np
import pytest
import torch
import torchvision  # noqa: F401  Registers the operator.

from adaptpool import Spec
from tests.peers.agreement import assert_same_extremes
from tests.peers.pytorch_pools import to_torch
from tests.peers.random_tensors import DTYPES, index_options, length, pick, seeded, values


def roi_pool(x, boxes, scale, size):
    tensor, restore = to_torch(x)
    real = torch.float64 if x.dtype == np.float64 else torch.float32
    output, indices = torch.ops.torchvision.roi_pool(
        tensor.to(real), torch.from_numpy(boxes).to(real), scale, *size
    )
    output, indices = restore(output), indices.numpy()
    if x.dtype.kind in "iu":
        output[indices == -1] = 0  # An empty bin's 0 is not a rank.
    return output, indices


def random_boxes(rng, shape, scale):
    """Inside the map, across its edges, outside it, inverted, and on the halves that round."""
    batch, _, height, width = shape
    corners = rng.uniform(-0.3, 1.3, (length(rng, 20), 2, 2)) * [width, height]
    if rng.random() < 0.8:
        corners.sort(axis=1)
    if rng.random() < 0.4:
        corners = np.round(corners * 2) / 2
    boxes = np.c_[rng.integers(batch, size=len(corners)), corners.reshape(-1, 4) / scale]
    return boxes.astype(pick(rng, [np.float32, np.float32, np.float64, np.int32, np.int64]))


# 24 combinations of 50 cases.
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("channels_last", [False, True])
def test_regions_equal_torchvision(client, dtype, channels_last):
    rng = seeded("regions", dtype.name, channels_last)
    layout = (0, 2, 3, 1) if channels_last else (0, 1, 2, 3)
    for _ in range(50):
        shape = [length(rng, most) for most in (3, 70, 60, 80)]
        x = values(rng, shape, dtype, finite=True)
        scale = pick(rng, [1.0, 0.5, 1 / 16, 0.3, 1.7])
        size = pick(rng, [(7, 7), (length(rng, 14), length(rng, 14))])
        boxes = random_boxes(rng, shape, scale)
        options = {"channels_last": channels_last} | index_options(rng, "max")
        spec = Spec("max", size, regions=boxes, spatial_scale=scale, **options)

        (result,) = client.pool(x.transpose(layout), spec)

        expected = [y.transpose(layout) for y in roi_pool(x, boxes, scale, size)]
        assert_same_extremes(result, spec, *expected)


def test_float16_gets_the_bins_of_float32_where_torchvision_rounds_them(client):
    x = np.arange(2100, dtype=np.float16).reshape(1, 1, 1, -1) % 7
    boxes = np.array([[0, 2049, 0, 2049, 0]], np.float32)
    (result,) = client.pool(x, Spec("max", 1, regions=boxes, return_indices=True))
    halves = torch.from_numpy(x), torch.from_numpy(boxes).half()
    assert result.indices.item() == 2049
    assert torch.ops.torchvision.roi_pool(*halves, 1.0, 1, 1)[1].item() == 2048


def test_a_nan_wins_its_bin_where_torchvision_skips_it(client):
    x = np.array([[[[1, np.nan, 3]]]], np.float32)
    boxes = np.array([[0, 0, 0, 2, 0]], np.float32)
    (result,) = client.pool(x, Spec("max", 1, regions=boxes, return_indices=True))
    assert np.isnan(result.output.item())
    assert result.indices.item() == 1
    assert [y.item() for y in roi_pool(x, boxes, 1.0, (1, 1))] == [3, 2]
