"""What users saved with version 0.2.0 still opens, and gives PyTorch's results.

That version wrote the files in `saved/`, with PyTorch 2.13. Never write them again.
"""

import pickle
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import adaptpool
import adaptpool.torch as apt

SAVED = Path(__file__).with_name("saved")


def unpickle(name):
    return pickle.loads((SAVED / f"{name}.pickle").read_bytes())


@pytest.fixture
def x():
    return torch.randn(1, 3, 8, 9, generator=torch.Generator().manual_seed(0))


def test_specs(x):
    adaptive, fixed, masked = adaptpool.pool(x, unpickle("specs"))
    output, indices = F.adaptive_max_pool2d(x, (3, None), return_indices=True)
    assert_close((adaptive.output, adaptive.indices), (output, indices.int()))
    assert_close(fixed.output, F.avg_pool2d(x, 3, 2, 1, True, False))
    assert_close(masked.output, x[..., :4].mean(-1, keepdim=True))


def test_plain_layers(x, server):
    named, channels_last, remote = unpickle("nn_layers")
    assert_close(named(x), F.adaptive_max_pool2d(x, (3, 2), return_indices=True))
    assert_close(channels_last(x[0]), F.adaptive_avg_pool1d(x[0].mT, 4).mT)
    assert remote.client.target == "127.0.0.1:1"

    # The port is chosen anew for each run, so it is put in the place of the saved one.
    old, new = (b"\x8c%c%s" % (len(t), t.encode()) for t in (remote.client.target, server.address))
    frameless = (SAVED / "nn_layers.pickle").read_bytes()[11:]
    remote = pickle.loads(frameless.replace(old, new))[2]
    assert_close(remote(x), F.adaptive_avg_pool2d(x, 3))


def test_converted_layers():
    arguments = {"AdaptiveAvg": [3], "AdaptiveMax": [3], "Avg": [3, 2, 1], "Max": [3, 2, 1]}
    layers = unpickle("torch_layers")
    assert len(layers) == 15
    for layer in layers:
        name = type(layer).__name__
        assert type(layer) is getattr(apt, name)
        inputs = [torch.randn(1, 2, *[6] * int(name[-2]))]
        if "Unpool" in name:
            inputs = getattr(F, f"max_pool{name[-2:]}")(*inputs, 2, return_indices=True)
        theirs = getattr(nn, name)(*arguments.get(name.split("Pool")[0], [2]))
        assert_close(layer(*inputs), theirs(*inputs))


def test_a_converted_model(x):
    model = torch.load(SAVED / "model.pt", weights_only=False)
    assert_close(model(x), F.adaptive_avg_pool2d(F.max_pool2d(model[0](x), 2), 3))


def pools(x):
    return F.adaptive_avg_pool2d(x, 3), *F.max_pool2d(x, 3, 2, 1, return_indices=True)


def unpool(x):
    return F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=(8, 9))


def gradient(x):
    return torch.func.vjp(nn.AdaptiveAvgPool2d((8, 9)), torch.zeros(1, 3, 11, 13))[1](x)[0]


@pytest.mark.parametrize(
    ("operator", "expected"), [("pool", pools), ("unpool", unpool), ("gradient", gradient)]
)
def test_exported_programs(operator, expected, x):
    program = torch.export.load(SAVED / f"{operator}.pt2")
    assert f"adaptpool.{operator}" in program.graph_module.code
    assert_close(program.module()(x), expected(x))
