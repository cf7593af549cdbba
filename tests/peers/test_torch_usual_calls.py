"""A plain eager call runs a kept job, which the dispatcher never sees.

The profiler turns that off, so here the other path is made to fail.
"""

import contextlib
import itertools
import pickle
import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import adaptpool
import adaptpool.torch as apt
from adaptpool import Spec
from tests.peers.test_torch_layers import LAYERS, TRANSFORMS, case, channels_last, with_gradient

two_kinds = pytest.mark.parametrize("name", ["AdaptiveAvgPool2d", "AdaptiveMaxPool2d"])


@pytest.fixture
def only_kept_jobs(monkeypatch):
    for operator in ("pool", "gradient"):
        monkeypatch.delattr(f"adaptpool.torch._operators.{operator}")


def warm_case(name):
    """A case whose jobs are kept, with a gradient and without."""
    ours, theirs, x = case(name)
    ours(x)
    with_gradient(ours, x)
    return ours, theirs, x


@pytest.mark.parametrize("name", sorted(LAYERS.keys() - {"AvgPool3d"}))
def test_a_usual_call_gives_pytorchs_results_for_each_new_input(name, only_kept_jobs):
    for _ in range(2):
        ours, theirs, x = case(name)
        for input in [x, x[0], *([channels_last(x)] if "2d" in name else [])]:
            assert_close(ours(input), theirs(input))
            assert_close(with_gradient(ours, input), with_gradient(theirs, input))


@pytest.mark.parametrize("kind", ["adaptive_avg_pool", "adaptive_max_pool", "avg_pool", "max_pool"])
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_axes_of_length_one_leave_the_values_and_formats_right(kind, axes):
    ours, theirs = (getattr(home, f"{kind}{axes}d") for home in (apt.functional, F))
    for shape in itertools.product((1, 3), repeat=axes + 2):
        x = torch.randn(shape, dtype=torch.float64)
        sizes = (1, 2) if "adaptive" in kind else (1, shape[2:])
        for input, size in itertools.product((x, channels_last(x)), sizes):
            actual, expected = with_gradient(ours, input, size), with_gradient(theirs, x, size)
            assert all(map(torch.allclose, actual, expected)), (shape, size)
            assert ours(input, size).is_contiguous() == theirs(input, size).is_contiguous()


@two_kinds
def test_each_grad_mode_gives_its_own_kind_of_tensor(name, only_kept_jobs):
    ours, theirs, _ = case(name)
    with torch.inference_mode():
        frozen = torch.randn(1, 3, 11, 5)
    inputs = frozen, frozen.clone(), frozen.clone().requires_grad_()
    modes = torch.inference_mode, torch.no_grad, torch.enable_grad, lambda: torch.autocast("cpu")
    for mode, x in itertools.product(modes, inputs):
        with mode():
            actual, expected = ours(x), theirs(x)
        assert_close(actual, expected)
        assert actual.is_inference() == expected.is_inference()
        assert actual.requires_grad == expected.requires_grad


@two_kinds
@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("around", [contextlib.nullcontext, lambda: torch.device("cpu")])
def test_a_checkpoint_may_take_another_path_when_it_runs_again(name, reentrant, around):
    ours, theirs, x = warm_case(name)
    with around():
        y = checkpoint(lambda x: ours(x).sin(), x.requires_grad_(), use_reentrant=reentrant)
    y.sum().backward()
    assert_close(x.grad, torch.autograd.grad(theirs(x).sin().sum(), x)[0])


@two_kinds
def test_a_graph_survives_hooks_changes_in_place_and_a_second_pass(name, only_kept_jobs):
    def gradients(layer, x):
        with torch.autograd.graph.saved_tensors_hooks(channels_last, lambda saved: saved):
            y = layer(x).mul_(3)
        return [torch.autograd.grad(y, x, w, retain_graph=True) for w in (y.detach(), y.cos())]

    ours, theirs, x = case(name)
    assert_close(gradients(ours, x.requires_grad_()), gradients(theirs, x))


def test_changed_indices_are_noticed():
    y, indices = apt.functional.max_pool1d(
        torch.randn(1, 4, requires_grad=True), 2, return_indices=True
    )
    indices.zero_()
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()


def test_a_flag_that_is_no_bool_gets_pytorchs_error():
    with pytest.raises(TypeError, match="must be bool"):
        apt.functional.max_pool2d(torch.zeros(1, 4, 4), 2, ceil_mode=1)


def negative_views(layer, x):
    y = layer(x.requires_grad_())
    return layer(x.detach()._neg_view()), torch.autograd.grad(y, x, y.detach()._neg_view())


def dual_cotangent(layer, x):
    y = layer(x.requires_grad_())
    with forward_ad.dual_level():
        weights = forward_ad.make_dual(y.detach(), y.detach().cos())
        return tuple(forward_ad.unpack_dual(torch.autograd.grad(y, x, weights)[0]))


def traced_backward(layer, x):
    y = layer(x.requires_grad_())
    graph = make_fx(lambda weights: torch.autograd.grad(y, x, weights))(torch.ones_like(y))
    return graph(y.detach())


def compiled_backward(layer, x):
    loss = layer(x.requires_grad_()).sin().sum()
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
        loss.backward()
    return x.grad


FOLLOWERS = TRANSFORMS | {
    "compiled_backward": compiled_backward,
    "negative_views": negative_views,
    "dual_cotangent": dual_cotangent,
    "traced_backward": traced_backward,
    "twice_backward": lambda layer, x: torch.autograd.functional.hvp(
        lambda x: layer(x).sin().sum(), x, x.cos()
    ),
    "make_fx": lambda layer, x: make_fx(layer)(-x)(x),
    "pre_dispatch": lambda layer, x: make_fx(layer, pre_dispatch=True)(-x)(x),
    "export": lambda layer, x: torch.export.export(layer, (-x,)).module()(x),
    "dynamo": lambda layer, x: torch.compile(layer, fullgraph=True, backend="eager")(x),
}


@pytest.mark.filterwarnings("ignore")
@two_kinds
@pytest.mark.parametrize("follower", FOLLOWERS)
def test_a_kept_job_hides_nothing_from_what_follows_a_tensor(name, follower):
    ours, theirs, x = warm_case(name)
    assert_close(FOLLOWERS[follower](ours, x.clone()), FOLLOWERS[follower](theirs, x.clone()))


def test_threads_share_a_job_but_not_their_grad_mode():
    x, results = torch.randn(4, 8, 40, 40, requires_grad=True), {}

    def run(records):
        with torch.set_grad_enabled(records):
            results[records] = [apt.MaxPool2d(2)(x) for _ in range(20)]

    threads = [threading.Thread(target=run, args=(records,)) for records in (False, True)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    for records in (False, True):
        assert {y.requires_grad for y in results[records]} == {records}
        assert_close(results[records], [nn.MaxPool2d(2)(x)] * 20)


@pytest.mark.parametrize("kind", [torch.tensor, np.array])
def test_a_kept_job_reads_each_mask_anew_and_its_results_pickle(kind):
    x = torch.tensor([[1.0, 2.0, 6.0]])
    for mask, mean in [([1, 1, 0], 1.5), ([0, 1, 1], 4.0), ([True, False, True], 3.5)] * 2:
        spec = pickle.loads(pickle.dumps(Spec("avg", 1, mask=kind(mask), return_counts=True)))
        (result,) = pickle.loads(pickle.dumps(adaptpool.pool(x, spec)))
        assert (result.output.item(), result.indices, result.counts.item()) == (mean, None, 2)


@pytest.mark.filterwarnings("ignore")
def test_the_plain_functions_still_refuse_a_followed_tensor_once_its_job_is_kept():
    def pool(x):
        return adaptpool.adaptive_max_pool1d(x, 1)

    x = torch.tensor([[1.0, 2.0]])
    assert [pool(x).item(), pool(x).item(), pool(x._neg_view()).item()] == [2, 2, -1]
    for follow in (
        lambda: pool(x.clone().requires_grad_()),
        lambda: TRANSFORMS["dual"](pool, x),
        lambda: torch.jit.trace(pool, x),
        lambda: make_fx(pool)(x),
        lambda: make_fx(pool, pre_dispatch=True)(x),
    ):
        with pytest.raises(adaptpool.InvalidArgumentError):
            follow()
