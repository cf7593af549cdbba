"""Masks, lengths, segments and boxes in `adaptpool.torch`, against a loop over the windows."""

import contextlib
import copy
import inspect
import itertools
import pickle
import re
from functools import partial

import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch import nn, tensor
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import adaptpool
import adaptpool.torch as apt
from adaptpool.torch.functional import (
    adaptive_avg_pool1d,
    adaptive_max_pool1d,
    roi_pool,
    segment_pool,
)
from tests.peers.test_torch_layers import TRANSFORMS, channels_last, operators_run, with_gradient

REDUCTIONS = ["avg", "sum", "max", "min"]
every_reduction = pytest.mark.parametrize("reduction", REDUCTIONS)
# Standard operators pool a subclass, as they do an export or a tensor on another device.
both_ways = pytest.mark.parametrize("kind", ["engine", "standard operators"])


class Subclass(torch.Tensor):
    pass


def pooled_by(kind, function):
    def call(x, *args, **kwargs):
        results = function(x if kind == "engine" else x.as_subclass(Subclass), *args, **kwargs)
        return torch.utils._pytree.tree_map(lambda y: y.as_subclass(torch.Tensor), results)

    return call


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def awkward(*shape):
    """Full of ties, with NaN and both infinities."""
    odd = tensor([torch.nan, torch.inf, -torch.inf, -torch.inf])[torch.randint(4, shape)]
    return torch.where(torch.rand(shape) < 0.1, odd, torch.randint(-3, 3, shape)).double()


def loop(x, reduction, kept, windows):
    """`x` is [N,C,*pooled], and each output item has in `windows` its item and axes' spans."""
    places = torch.arange(x[0, 0].numel()).view(x.shape[2:])
    kept, results = kept.expand(x.shape), []
    for (item, *axes), channel in itertools.product(windows, range(x.shape[1])):
        for spans in itertools.product(*axes):
            box = tuple(itertools.starmap(slice, spans))
            own = places[box][kept[item, channel][box]]
            cells = x[item, channel].flatten()[own]
            if reduction in ("avg", "sum") or len(own) == 0:
                results.append((cells.sum() / (max(len(own), 1) if reduction == "avg" else 1), -1))
            else:
                signed = cells if reduction == "max" else -cells
                winner = F.adaptive_max_pool1d(signed[None], 1, True)[1].item()
                results.append((cells[winner], own[winner]))
    output, indices = zip(*results, strict=True)
    shape = len(windows), x.shape[1], *map(len, windows[0][1:])
    output = torch.stack(output).view(shape)
    return output if reduction in ("avg", "sum") else (output, tensor(indices).view(shape))


def adaptive(length, size):
    return [(i * length // size, -(-(i + 1) * length // size)) for i in range(size)]


def moved(results, source, destination):
    return torch.utils._pytree.tree_map(lambda y: y.movedim(source, destination), results)


def assert_same(ours, theirs, x):
    assert_close(with_gradient(ours, x), with_gradient(theirs, x), equal_nan=True)
    for _ in range(2):  # The second call may find a kept job.
        assert_close(ours(x), theirs(x), equal_nan=True)


@both_ways
def test_worked_cases(kind):
    x, pool = tensor([1.0, 5, 2, 3, 9, 4]), pooled_by(kind, segment_pool)
    output, indices = pool(x, "max", offsets=[0, 4, 4, 6], return_indices=True)
    assert (output.tolist(), indices.tolist()) == ([5, 0, 9], [1, -1, 4])
    assert_close(pool(x, "avg", spans=[(3, 6), (0, 2), (1, 4)]), tensor([16 / 3, 3, 10 / 3]))


@both_ways
@pytest.mark.parametrize("reduction", ["avg", "max"])
@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("size", [[1], [7], [1, 1], [2, 3], [2, 1, 2]], ids=str)
def test_masks_and_lengths(kind, reduction, last, size):
    x = awkward(3, 2, *(5, 4, 2)[: len(size)])
    function = pooled_by(kind, getattr(apt.functional, f"adaptive_{reduction}_pool{len(size)}d"))
    function = partial(function, return_indices=True) if reduction == "max" else function
    channels = -1 if last else 1

    def check(x, kept, mask, lengths):
        def ours(x):
            x = x.movedim(1, -1).contiguous() if last else x
            return moved(
                function(x, size, mask=mask, lengths=lengths, channels_last=last), channels, 1
            )

        ends = [[n, *x.shape[3:]] for n in lengths or [5] * 3]
        windows = [(item, *map(adaptive, own, size)) for item, own in enumerate(ends)]
        assert_same(ours, lambda x: loop(x, reduction, kept, windows), x)

    whole = torch.rand(x.shape) < 0.6
    whole[1] = False
    check(x, tensor(True), None, None)
    check(x, tensor(True), None, [5, 0, 2])
    check(x, whole[0, 0], whole[0, 0].tolist(), None)
    check(x, whole[:, :1], whole[:, 0].long(), None)
    check(channels_last(x), whole[:, :1], whole[:, :1].movedim(1, channels).float(), [3, 5, 4])
    check(channels_last(x), whole, whole.movedim(1, channels), None)
    check(x, whole[:1], whole[:1].movedim(1, channels), None)


@both_ways
@every_reduction
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_segments(kind, reduction, axis):
    x, mask = awkward(2, 3, 9), torch.rand(9) < 0.7
    offsets, spans = [1, 1, 4, 5, 8, 8], [(3, 9), (0, 0), (4, 6), (0, 9), (4, 6)]
    for given, own in (
        ({"offsets": offsets}, itertools.pairwise(offsets)),
        ({"spans": spans}, spans),
    ):
        windows = list(zip(range(2), [list(own)] * 2, strict=True))
        options = given | {"axis": axis, "return_indices": reduction in ("max", "min")}

        def ours(x, mask, options=options):
            pool = pooled_by(kind, segment_pool)
            return moved(pool(x.movedim(2, axis), reduction, mask=mask, **options), axis, 2)

        for kept in (tensor(True), mask):
            theirs = partial(loop, reduction=reduction, kept=kept, windows=windows)
            assert_same(partial(ours, mask=kept if kept.ndim else None), theirs, x)


@pytest.mark.parametrize("mode", ["mean", "sum", "max"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_many_segments_equal_embedding_bags(mode, dtype):
    x = torch.randn(3000, 70).to(dtype)
    offsets = F.pad(torch.randint(3000, (400,)).sort().values, (1, 0)).int()
    rows = torch.arange(offsets[-1]).int()
    bags = partial(F.embedding_bag, rows, offsets=offsets, mode=mode, include_last_offset=True)
    actual = with_gradient(segment_pool, x, mode.replace("mean", "avg"), offsets=offsets)
    assert_close(actual, [y.to(dtype) for y in with_gradient(bags, x.double())])


def random_boxes(count, images, side):
    """Inside the map, across its edges, outside it, inverted, and on the halves that round."""
    corners = torch.randint(-side, 3 * side, (count, 4)) / 2
    corners[::2] = corners[::2].sort().values + torch.rand(1)
    return torch.cat([torch.randint(images, (count, 1)), corners], 1)


@both_ways
@pytest.mark.parametrize("layout", [torch.clone, channels_last])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_roi_pool_equals_torchvisions(kind, layout, dtype):
    x = layout(torch.randint(9, (2, 3, 24, 31)).to(dtype))
    boxes = random_boxes(60, 2, 30).to(dtype)
    listed = [boxes[boxes[:, 0] == image, 1:] for image in range(2)]
    for arguments in (boxes, 7), (boxes, (2, 3), 0.5), (listed, 7, 0.3), (boxes, 1):
        actual = with_gradient(pooled_by(kind, roi_pool), x, *arguments)
        assert_close(actual, with_gradient(torchvision.ops.roi_pool, x, *arguments))


@both_ways
@every_reduction
@pytest.mark.parametrize("layout", [torch.clone, channels_last])
def test_boxes_take_every_reduction(kind, reduction, layout):
    boxes = [[1, 0, 0, 3, 1], [0, 2, 1, 5, 4], [1, 1, 0, 3, 2], [1, 9, 9, 9, 9]]
    windows = [
        (1, [(0, 1), (1, 2)], [(0, 2), (2, 4)]),
        (0, [(1, 3), (3, 3)], [(2, 4), (4, 4)]),
        (1, [(0, 2), (1, 3)], [(1, 3), (2, 4)]),
        (1, [(0, 0)] * 2, [(0, 0)] * 2),
    ]
    options = {"reduction": reduction, "return_indices": reduction in ("max", "min")}
    ours = partial(pooled_by(kind, roi_pool), boxes=tensor(boxes), output_size=2, **options)
    assert_same(
        ours, lambda x: loop(x, reduction, tensor(True), windows), layout(awkward(3, 2, 3, 4))
    )


def test_boxes_may_be_plain_lists():
    x, rows = torch.randn(2, 3, 6, 6), [[1, 0, 0, 3, 1], [1, 2, 1, 5, 4]]
    expected = torchvision.ops.roi_pool(x, tensor(rows).float(), 2)
    assert_close(roi_pool(x, rows, 2), expected)
    assert_close(roi_pool(x, [[], [row[1:] for row in rows]], 2), expected)
    with pytest.raises(RuntimeError, match=r"boxes\[0\] is \[4\]"):
        roi_pool(x, [[0, 0, 3, 1]], 2)


def test_a_mean_is_refused_with_advice():
    with pytest.raises(RuntimeError, match='write "avg"'):
        segment_pool(torch.ones(2), "mean", offsets=[0, 2])


@both_ways
@every_reduction
def test_no_segments_no_boxes_and_no_cells_give_zeros(kind, reduction):
    for shape, pool, expected in [
        ((4, 3), lambda x: segment_pool(x, reduction, offsets=[2]), (0, 3)),
        ((4, 3), lambda x: segment_pool(x, reduction, spans=[]), (0, 3)),
        ((0, 3), lambda x: segment_pool(x, reduction, offsets=[0, 0]), (1, 3)),
        (
            (1, 2, 4, 3),
            lambda x: roi_pool(x, torch.zeros(0, 5), 2, reduction=reduction),
            (0, 2, 2, 2),
        ),
        ((2, 3, 0), lambda x: adaptive_max_pool1d(x, 1, lengths=[0, 0]), (2, 3, 1)),
        ((0, 3, 2), lambda x: adaptive_avg_pool1d(x, 1, mask=[1, 0]), (0, 3, 1)),
    ]:
        actual = with_gradient(pooled_by(kind, pool), torch.ones(shape))
        assert_close(actual, (torch.zeros(expected), torch.zeros(shape)))


MASK = tensor([[1, 0, 1, 1], [0, 0, 0, 0]])
BOXES = tensor([[1.0, 0, 0, 2, 1], [1, 1, 0, 4, 3]])
# Each takes a [2,4,3].
POOLS = {
    "masked avg": lambda x: adaptive_avg_pool1d(x, 3, mask=MASK.float(), channels_last=True),
    "masked max": lambda x: adaptive_max_pool1d(x, 1, mask=MASK, channels_last=True),
    "lengths": lambda x: adaptive_avg_pool1d(x, 2, lengths=tensor([3.0, 1.0])),
    "offsets": lambda x: segment_pool(x, "min", offsets=tensor([0, 3, 3, 4]), axis=1),
    "spans": lambda x: segment_pool(x, "sum", spans=tensor([[1, 2], [0, 2]])),
    "boxes max": lambda x: roi_pool(x.unflatten(1, (2, 2)), BOXES, 2),
    "boxes avg": lambda x: roi_pool(x.unflatten(1, (2, 2)), BOXES, 2, reduction="avg"),
}
every_pool = pytest.mark.parametrize("name", POOLS)


@pytest.fixture
def x():
    return torch.randn(2, 4, 3, dtype=torch.float64)


@every_pool
def test_gradcheck_and_gradgradcheck_of_the_engine(name, x):
    pool, x = POOLS[name], x.requires_grad_()
    assert operators_run(lambda: with_gradient(pool, x)) == {
        "adaptpool::pool",
        "adaptpool::gradient",
    }
    assert torch.autograd.gradcheck(pool, x, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(pool, x, check_fwd_over_rev=True, fast_mode=True)


@every_pool
def test_opcheck(name, x):
    class Calls(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if operator.namespace == "adaptpool":
                calls.append((operator, (args[0].detach(), *args[1:])))
            return operator(*args, **(kwargs or {}))

    calls = []
    with Calls():
        with_gradient(POOLS[name], x)
    assert len(calls) == 2
    for operator, (first, *rest) in calls:
        torch.library.opcheck(operator, (first.requires_grad_(), *rest))


@pytest.mark.filterwarnings("ignore")
@every_pool
def test_transforms_agree_with_the_jacobian(name, x):
    jacobian = torch.autograd.functional.jacobian(POOLS[name], x)
    assert_close(torch.func.jacrev(POOLS[name])(x), jacobian)
    assert_close(torch.func.jacfwd(POOLS[name])(x), jacobian)
    assert_close(TRANSFORMS["trace"](POOLS[name], x), with_gradient(POOLS[name], x))
    assert POOLS[name](x.to("meta")).shape == POOLS[name](x).shape


def test_vmap_takes_a_mask_for_each_sample(x):
    def pool(x, mask):
        return adaptive_avg_pool1d(x, 2, mask=mask, channels_last=True)

    assert_close(torch.vmap(pool)(x, MASK), pool(x, MASK))


def everything(x, mask, lengths, offsets, boxes):
    return torch.cat(
        [
            adaptive_avg_pool1d(x, 1, mask=mask, channels_last=True).flatten(),
            adaptive_max_pool1d(x, 2, lengths=lengths, channels_last=True).flatten(),
            segment_pool(x.flatten(0, 1), "max", offsets=offsets).flatten(),
            roi_pool(x[:, None], boxes, 2, 0.5, reduction="avg").flatten(),
        ]
    )


def batch(items, length):
    offsets = torch.randint(items * length + 1, (length,)).sort().values
    mask, lengths = torch.randint(2, (items, length)), torch.randint(length + 1, (items,))
    return torch.randn(items, length, 6), mask, lengths, offsets, random_boxes(length + 2, items, 9)


def test_one_compiled_graph_trains_on_every_batch():
    compiled = torch.compile(everything, fullgraph=True, dynamic=True, backend="aot_eager")
    for stance, sizes in ("default", (3, 8)), ("fail_on_recompile", (4, 11)):
        inputs = batch(*sizes)
        with torch.compiler.set_stance(stance):
            assert_close(with_gradient(compiled, *inputs), with_gradient(everything, *inputs))
    assert "adaptpool::gradient" in operators_run(lambda: with_gradient(compiled, *inputs))


@every_pool
@pytest.mark.parametrize("around", [contextlib.nullcontext, lambda: torch.device("cpu")])
def test_a_checkpoint_may_take_another_path_when_it_runs_again(name, around, x):
    with around():
        y = checkpoint(lambda x: POOLS[name](x).sin(), x.requires_grad_(), use_reentrant=False)
    y.sum().backward()
    assert_close(x.grad, torch.autograd.grad(POOLS[name](x).sin().sum(), x)[0])


@pytest.mark.parametrize("dtype", [torch.bool, torch.int64, torch.float32], ids=str)
def test_a_kept_job_takes_each_call_its_own_mask(dtype, x):
    masks = [torch.eye(4)[rows, :, None] for rows in ([0, 1], [3, 2])]
    x.requires_grad_()
    means = [adaptive_avg_pool1d(x, 1, mask=m.to(dtype), channels_last=True) for m in masks]
    for mask, mean in zip(masks, means, strict=True):
        assert_close(mean, (x * mask).sum(1, True))
        assert_close(torch.autograd.grad(mean.sum(), x)[0], mask.double().expand_as(x))


def test_a_mask_may_be_a_reversed_numpy_array():
    mask = tensor([1, 0, 0]).numpy()[::-1]
    assert segment_pool(tensor([1.0, 2, 4]), "sum", offsets=[0, 3], mask=mask).tolist() == [4]


def test_a_mask_that_changes_before_the_backward_pass_is_noticed(x):
    mask = MASK.clone()
    y = adaptive_avg_pool1d(x.requires_grad_(), 1, mask=mask, channels_last=True)
    mask.fill_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()


def test_the_error_of_the_plain_function_leads_to_one_that_takes_the_same_call(x):
    options = {"mask": MASK, "lengths": [3, 4], "channels_last": True}
    with pytest.raises(ValueError, match=r"use adaptpool\.torch"):
        adaptpool.adaptive_avg_pool1d(x.requires_grad_(), 1, **options)
    expected = adaptpool.adaptive_avg_pool1d(x.detach(), 1, **options)
    assert_close(adaptive_avg_pool1d(x, 1, **options), expected)


@pytest.mark.parametrize(
    ("call", "message", "without_the_engine"),
    [
        (partial(segment_pool, reduction="avg", offsets=[0, 2, 1]), "offsets[2] is 1", "segments"),
        (partial(segment_pool, reduction="avg", offsets=[0, 3]), "offsets[1] is 3", "segments"),
        (
            partial(segment_pool, reduction="max", spans=[[-1, 1]]),
            "spans[0] is (-1, 1)",
            "segments",
        ),
        (partial(segment_pool, reduction="max", offsets=[0.0, 1.0]), "must be integers", None),
        (partial(segment_pool, reduction="max", offsets=[]), "offsets is empty", None),
        (partial(segment_pool, reduction="max"), "either offsets or spans", None),
        (partial(segment_pool, reduction="mean", offsets=[0]), '"avg"', None),
        (partial(segment_pool, reduction="mode", offsets=[0]), "also mode and median", None),
        (partial(segment_pool, reduction="avg", offsets=[0], axis=3), "axis is 3", None),
        (
            partial(segment_pool, reduction="avg", offsets=[0], return_indices=True),
            "no indices",
            None,
        ),
        (
            partial(adaptive_avg_pool1d, output_size=1, mask=[0, -1e9, 0]),
            "holds -1000000000",
            "only 1",
        ),
        (partial(adaptive_avg_pool1d, output_size=1, mask=MASK), "must be [3] or [2, 3] or", None),
        (
            partial(adaptive_avg_pool1d, output_size=1, mask=nn.Parameter(torch.ones(3))),
            "detach",
            None,
        ),
        (partial(adaptive_avg_pool1d, output_size=1, lengths=[1, 4]), "lengths[1] is 4", "lengths"),
        (partial(adaptive_avg_pool1d, output_size=1, lengths=[1, 1.5]), "[1] is 1.5", "whole"),
        (partial(adaptive_avg_pool1d, output_size=1, lengths=[1]), "must be integers [2]", None),
        (partial(adaptive_avg_pool1d, output_size=0, lengths=[1, 1]), "output_size is 0", None),
        (partial(adaptive_max_pool1d, output_size=1, index_dtype="int8"), "int64 or int32", None),
        (lambda x: adaptive_max_pool1d(x.long(), 1, lengths=[1, 1]), "floats", None),
        (lambda x: roi_pool(x[None], BOXES, 2), "batch index 1", "an image of the batch"),
        (lambda x: roi_pool(x[None], BOXES[:, 1:], 2), "boxes are [2, 4]", None),
    ],
)
def test_a_wrong_call_names_its_fault(call, message, without_the_engine, x):
    with pytest.raises(RuntimeError, match=re.escape(message)):
        call(x)
    with pytest.raises(RuntimeError, match=re.escape(without_the_engine or message)):
        call(x.as_subclass(Subclass))


def test_layers_keep_their_options_through_copies_and_revert(x):
    layer = apt.AdaptiveMaxPool1d(2, True, channels_last=True, index_dtype="int32", name="head")
    assert repr(layer) == (
        "AdaptiveMaxPool1d(output_size=2, name='head', channels_last=True, index_dtype='int32')"
    )
    output, indices = moved(F.adaptive_max_pool1d(x[:, :3].mT, 2, True), 1, 2)
    for twin in (pickle.loads(pickle.dumps(layer)), apt.revert(copy.deepcopy(layer))):
        assert_close(twin(x, lengths=[3, 3]), (output, indices.int()))
        assert_close(twin(x[:, :3]), (output, indices.int()))
    mean = apt.convert(nn.AdaptiveAvgPool1d(1))
    for pool in (mean, torch.fx.symbolic_trace(mean)):
        assert_close(pool(x, tensor([1, 0, 1])), x[..., ::2].mean(-1, True))


def test_a_layer_has_pytorchs_signature_and_its_own_options():
    theirs = inspect.signature(nn.MaxPool2d).parameters
    assert list(inspect.signature(apt.MaxPool2d).parameters) == [*theirs, "name", "index_dtype"]
    with pytest.raises(TypeError, match="channels_last"):
        apt.MaxPool2d(2, channels_last=True)


def test_int32_indices_can_be_unpooled():
    x = torch.randn(2, 4, 6)
    output, indices = apt.MaxPool2d(2, return_indices=True, index_dtype=torch.int32, name="a")(x)
    expected = F.max_pool2d(x, 2, return_indices=True)
    assert_close((output, indices), (expected[0], expected[1].int()))
    assert_close(apt.MaxUnpool2d(2, name="b")(output, indices), F.max_unpool2d(*expected, 2))


@pytest.mark.parametrize("name", apt.functional.__all__)
def test_a_function_has_its_name_a_signature_and_a_docstring(name):
    function = getattr(apt.functional, name)
    assert pickle.loads(pickle.dumps(function)) is function
    assert function.__name__ == name
    assert next(iter(inspect.signature(function).parameters)) == "input"
    assert function.__doc__.startswith(
        ("Pools", "As `torchvision", f"As `torch.nn.functional.{name}`")
    )
