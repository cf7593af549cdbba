"""`adaptpool.torch` against PyTorch's own layers, with PyTorch's default threads."""

import argparse
import copy
from functools import partial

# First, so that nothing has yet told its idle threads to sleep.
import torch
import torch.nn.functional as F
import torchvision
from torch import nn

import adaptpool.torch as apt
from tests.bench.engine_peers import random_input
from tests.bench.results import against_fastest, on_threads, report
from tests.bench.timing import measure
from tests.bench.workloads import load_workloads


def compare(job, ours, theirs, peer="PyTorch"):
    seconds = measure({"adaptpool": ours, peer: theirs})
    return against_fastest(job, on_threads(torch.get_num_threads()), seconds)


def forward(functions, work, x):
    return getattr(functions, f"adaptive_{work.op}_pool{len(work.size)}d")(x, work.output_size)


def forward_and_backward(functions, work, x, weights):
    return torch.autograd.grad(forward(functions, work, x), x, weights)[0]


def compare_pool(work):
    """Both passes against PyTorch's, and our backward pass against a fill of its result."""
    x = random_input(work)
    x = (x.movedim(-1, 1) if work.channels_last else x).requires_grad_()
    weights = torch.rand(*x.shape[:2], *work.output_size).to(x.dtype)
    if work.channels_last:
        weights = weights.movedim(1, -1).contiguous().movedim(-1, 1)
    ours, theirs = (partial(forward_and_backward, f, work, x, weights) for f in (apt.functional, F))
    torch.testing.assert_close(ours(), theirs(), rtol=0.02, atol=1e-6)
    output = forward(apt.functional, work, x)
    backward = partial(torch.autograd.grad, output, x, weights, retain_graph=True)
    fill = partial(torch.empty_like(x).fill_, 1)
    return compare(work.name, ours, theirs), compare(work.name, backward, fill, "a fill")


class PyramidHead(nn.Module):
    """As in PSPNet, at a quarter of its width."""

    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(128, 512, 1)
        self.levels = nn.ModuleList(nn.AdaptiveAvgPool2d(size) for size in (1, 2, 3, 6))

    def forward(self, x):
        features = self.convolution(x).relu_()
        return torch.cat([level(features).flatten(1) for level in self.levels], 1)


def compare_model(name, theirs, x):
    ours = apt.convert(copy.deepcopy(theirs.eval()))
    with torch.no_grad():
        torch.testing.assert_close(ours(x), theirs(x))
        inference = compare(f"{name}, inference", partial(ours, x), partial(theirs, x))
    steps = (
        lambda model=model: model(x).sum().backward() for model in (ours.train(), theirs.train())
    )
    return [inference, compare(f"{name}, training", *steps)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only these jobs, or `models`")
    names = parser.parse_args().names
    torch.manual_seed(0)

    if not names or "models" in names:
        resnet = torchvision.models.resnet18()
        timings = compare_model("ResNet-18", resnet, torch.randn(2, 3, 224, 224))
        timings += compare_model("pyramid head", PyramidHead(), torch.randn(2, 128, 60, 60))
        report("trained_models", timings)
    floats = [work for work in load_workloads() if "float" in work.dtype]
    pairs = [compare_pool(work) for work in floats if not names or work.name in names]
    report("training", (both for both, _ in pairs))
    report("training-fill", (backward for _, backward in pairs))


if __name__ == "__main__":
    main()
