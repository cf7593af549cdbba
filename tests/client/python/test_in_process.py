"""What is particular to pooling in the caller's process: errors, views and kept plans."""

import dataclasses
import itertools
import pickle
import tracemalloc

import numpy as np
import pytest

import adaptpool
from adaptpool import Spec

X = np.random.default_rng(0).integers(0, 9, (2, 3, 5, 4)).astype(np.float32)


@pytest.mark.parametrize(
    ("x", "specs"),
    [
        (X, []),
        (X, None),
        (X, ["max"]),
        (X, [Spec("max", 1), Spec("mean", 1)]),
        (X, [Spec("max", 1), Spec("avg", 1, return_indices=True)]),
        (X, Spec("max")),
        (X, Spec("max", (1, 1, 1, 1))),
        (X, Spec("max", (2**62, 2**62))),
        (X, Spec("max", 1, axis=1.0)),
        (X, Spec("max", kernel=(None,))),
        (X, Spec("max", 1, spatial_scale=2)),
        (X, Spec("max", 1, spatial_scale="2")),
        (X, Spec("max", 1, lengths=[])),
        (X, Spec("max", 1, lengths=["1", "2"])),
        (X, [Spec("max", 1), Spec("max", 1, regions=np.ones((1, 4)))]),
        (X, Spec("max", 1, regions=[[0.5, 0, 0, 1, 1]])),
        (X, Spec("max", 1, regions=[np.ones((1, 5))])),
        (X, Spec("max", 1, regions=[np.ones((1, 4))] * 3)),
        (X.transpose(0, 3, 1, 2), Spec("max", (1, 1), lengths=[1, 9])),
        (X.T, Spec("max", kernel=(9, 1))),
        (X.T, Spec("max", 1, mask=np.ones((4, 5), bool).T)),
        (X, Spec("max", 1, mask=True)),
        (np.ma.masked_less(X, 2), [Spec("max", 1), Spec("avg", 1, return_indices=True)]),
        (np.ones((2, 0)), Spec("max", 1)),
        *([] if np.__version__.startswith("1.") else [(np.ones((1,) * 33), Spec("max", 1))]),
        ([[1], [1, 2]], Spec("max", 1)),
        (None, Spec("max", 1)),
    ],
)
def test_bad_input_raises_what_the_client_raises(client, x, specs):
    with pytest.raises(adaptpool.InvalidArgumentError) as servers:
        client.pool(x, specs)
    with pytest.raises(adaptpool.InvalidArgumentError) as ours:
        adaptpool.pool(x, specs)
    assert str(ours.value) == str(servers.value)


def test_a_timeout_passes(pooler):
    with pytest.raises(adaptpool.DeadlineExceededError):
        pooler.adaptive_max_pool2d(X, 1, timeout=0)


def test_an_argument_of_another_kind_of_pool_is_a_type_error(pooler):
    with pytest.raises(TypeError, match="no argument 'stride'"):
        pooler.adaptive_max_pool2d(X, 1, stride=2)


SPECS = [
    [Spec("avg", (2, 3))],
    [Spec("min", (2, None, 7), axis=0)],
    [Spec("max", (2, 3), return_indices=True), Spec("avg", (1, 1))],
    [Spec("avg", kernel=(3, 2), stride=(1, 2), padding=(1, 0), count_padding=True)],
    [Spec("avg", (2, 3), lengths=[2, 4])],
    [Spec("max", 2, regions=[[1, 0, 1, 2, 4]], return_indices=True)],
    [Spec("max", (2, 2), channels_last=True, regions=[[1, 0, 1, 2, 2]])],
    [Spec("max", 2), Spec("max", 2, axis=1)],
    [Spec("sum", kernel=(2, 1), dilation=(2, 1), stride=(3, 1), ceil_mode=True, ignore=3)],
]
VIEWS = {
    "whole": lambda x: x,
    "sliced": lambda x: x[:, :, 1:, ::2],
    "reversed": lambda x: x[::-1, :, ::-1],
    "broadcast": lambda x: np.broadcast_to(x[:, :1, :, :1], x.shape),
    "one_column": lambda x: x[..., :1].repeat(2, -1),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("specs", SPECS)
def test_every_order_in_memory_gives_the_dense_inputs_result(specs, view):
    for order in itertools.permutations(range(4)):
        x = VIEWS[view](X.transpose(order).copy().transpose(np.argsort(order)))
        pairs = zip(adaptpool.pool(x, specs), adaptpool.pool(x.copy(), specs), strict=True)
        for actual, expected in pairs:
            assert actual.output.shape == expected.output.shape
            assert actual.output.dtype == expected.output.dtype
            np.testing.assert_allclose(actual.output, expected.output, rtol=1e-6)
            np.testing.assert_array_equal(actual.indices, expected.indices)


@pytest.mark.parametrize("mask", [X[0, 0] > 3, X[:, 0].astype(int), X > 3], ids=np.ndim)
def test_a_mask_follows_the_inputs_order_in_memory(mask):
    expected = adaptpool.adaptive_avg_pool2d(X, (2, 3), mask=mask)
    for order in itertools.permutations(range(4)):
        x = X.transpose(order).copy().transpose(np.argsort(order))
        actual = adaptpool.adaptive_avg_pool2d(x, (2, 3), mask=mask)
        np.testing.assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1), (1, 0, 2, 3), (3, 2, 1, 0)])
def test_a_permutation_is_not_copied_and_the_result_has_its_order(order):
    x = np.ones((4, 16, 64, 64), np.float32).transpose(order).copy().transpose(np.argsort(order))
    adaptpool.get_num_threads()
    tracemalloc.start()
    try:
        y = adaptpool.adaptive_max_pool2d(x, (2, 3))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < x.nbytes / 10
    assert y.transpose(order).flags.c_contiguous


def test_a_gathered_input_gives_the_dense_ones_very_bytes():
    x = np.random.default_rng(0).random((3, 1500, 2000), np.float32)[:, :, ::2]
    gathered, dense = (adaptpool.adaptive_avg_pool2d(a, (7, 5)) for a in (x, x.copy()))
    assert gathered.tobytes() == dense.tobytes()


def test_a_repeated_call_sees_what_has_changed_since():
    x, size, lengths = np.array([[1, 2, 3, 4]]), [1], np.array([2])
    assert adaptpool.adaptive_max_pool1d(x, size, lengths=lengths).tolist() == [[2]]
    lengths[0] = 3
    assert adaptpool.adaptive_max_pool1d(x, size, lengths=lengths).tolist() == [[3]]
    first = adaptpool.adaptive_max_pool1d(x, size)
    size[0] = 2
    assert adaptpool.adaptive_max_pool1d(x, size).tolist() == [[2, 4]]
    assert adaptpool.adaptive_max_pool1d(x[:, ::-1], size).tolist() == [[4, 2]]
    assert first.tolist() == [[4]]
    with pytest.raises(ValueError, match="output_size"):
        adaptpool.adaptive_max_pool1d(x, [2.0])


def test_the_functions_can_be_pickled():
    assert (
        pickle.loads(pickle.dumps(adaptpool.adaptive_avg_pool2d)) is adaptpool.adaptive_avg_pool2d
    )


def test_a_repeated_call_tells_apart_all_that_changes_its_result():
    x = np.array([[1, 200], [3, 4]], np.uint8)
    for _ in range(2):
        assert adaptpool.adaptive_max_pool1d(x, 1).tolist() == [[200], [4]]
        assert adaptpool.adaptive_max_pool1d(x.T, 1).tolist() == [[3], [200]]
        assert adaptpool.adaptive_max_pool1d(x[::-1], 1).tolist() == [[4], [200]]
        assert adaptpool.adaptive_max_pool1d(x.view(np.int8), 1).tolist() == [[1], [4]]
        assert adaptpool.adaptive_max_pool1d(x, 1, axis=0).tolist() == [[3, 200]]
        assert adaptpool.adaptive_avg_pool1d(x, 1).tolist() == [[100.5], [3.5]]
        for order, largest in (("<u2", 51201), (">u2", 772)):
            assert adaptpool.adaptive_max_pool2d(x.view(order), 1).item() == largest
        with pytest.raises(adaptpool.InvalidArgumentError, match="must hold integers"):
            adaptpool.adaptive_max_pool1d(x, 1.0)


def test_a_repeated_call_sees_a_mask_or_a_list_that_has_changed():
    x, mask, lengths = np.array([[1.0, 2.0, 6.0]]), np.ones((1, 3), np.int64), [3]
    masked, cut = adaptpool.Spec("avg", 1, mask=mask), adaptpool.Spec("avg", 1, lengths=lengths)
    for mean in (3, 1.5):
        assert adaptpool.pool(x, masked)[0].output.item() == mean
        assert adaptpool.pool(x, cut)[0].output.item() == mean
        assert adaptpool.adaptive_avg_pool1d(x, 1, mask=mask).item() == mean
        mask[0, 2], lengths[0] = 0, 2


def test_more_kinds_of_call_than_the_cache_holds_stay_right():
    for length in [*range(1, 1200), 5]:
        assert adaptpool.adaptive_max_pool1d(np.arange(length), 1).item() == length - 1


def test_a_spec_refuses_an_unknown_field_and_can_be_replaced():
    with pytest.raises(TypeError, match="kernel_size"):
        adaptpool.Spec("max", kernel_size=2)
    spec = dataclasses.replace(adaptpool.Spec("max", kernel=2), stride=1)
    assert (spec.kernel, spec.stride, spec.mask) == (2, 1, None)
