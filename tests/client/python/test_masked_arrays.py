"""A NumPy masked array is pooled by its mask, and gives masked arrays."""

from collections import UserList

import ml_dtypes
import numpy as np
import pytest

import adaptpool
from adaptpool import Request, Spec

X = np.ma.masked_equal([[-1, -1, 2, 4, -1, 7]], -1).astype(np.float32)


class MaskedVariable:
    """Reads as a netCDF variable does."""

    def __array__(self, dtype=None, copy=None):
        return np.ma.masked_less([1.0, 2.0], 2)


def test_each_reduction_masks_the_windows_with_no_cell(pooler):
    specs = [Spec("avg", 3), Spec("max", 3, return_indices=True), Spec("sum", 2), Spec("min", 3)]
    avg, greatest, total, least = pooler.pool(X, specs)
    assert avg.output.tolist() == [[None, 3, 7]]
    assert greatest.output.tolist() == [[None, 4, 7]]
    assert greatest.indices.tolist() == [[None, 3, 5]]
    assert total.output.tolist() == [[2, 11]]
    assert (least.output.tolist(), least.indices) == ([[None, 2, 7]], None)
    assert avg.output.filled().tolist() == [[-1, 3, 7]]


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("rows", [4, 1200], ids=["unary", "stream"])
def test_means_are_numpys(pooler, rows, order):
    values = np.random.default_rng(0).random((rows, 1000)).copy(order)
    x = np.ma.masked_less(values, 0.7, copy=False)
    y = pooler.adaptive_avg_pool2d(x, (rows // 2, 500))
    expected = x.reshape(rows // 2, 2, 500, 2).mean((1, 3))
    np.testing.assert_array_equal(y.mask, expected.mask)
    np.testing.assert_allclose(y.compressed(), expected.compressed(), rtol=1e-12)


def test_other_ways_to_leave_cells_out_add_to_the_mask(pooler):
    assert pooler.adaptive_avg_pool1d(X, 3, ignore=7).tolist() == [[None, 3, None]]
    nothing_masked = np.ma.array([[1, 3], [5, 7]])
    assert pooler.adaptive_avg_pool1d(nothing_masked, 1, lengths=[0, 2]).tolist() == [[None], [6]]
    with pytest.raises(ValueError, match="use one of the masks"):
        pooler.adaptive_avg_pool1d(X, 1, mask=np.ones(6, bool))


def test_what_reads_as_a_masked_array_is_one(pooler):
    assert pooler.adaptive_max_pool1d(MaskedVariable(), 2).tolist() == [None, 2]


def test_a_batch_gives_masked_arrays(client):
    outcomes = client.pool_batch(Request(x, Spec("avg", 3)) for x in (X, X.data))
    assert [result.output.tolist() for (result,) in outcomes] == [[[None, 3, 7]], [[-1, 3, 3]]]


@pytest.mark.parametrize(
    "x", [[X.data, X], ([X],), UserList([X]), [1.0, np.ma.masked], [MaskedVariable()]]
)
def test_a_mask_inside_a_sequence_is_refused_rather_than_lost(pooler, x):
    with pytest.raises(ValueError, match=r"input\[.*\] is a masked array"):
        pooler.adaptive_max_pool1d(x, 1)


def test_a_mask_that_no_message_holds_is_refused_with_the_way_out(start_server):
    x = np.ma.masked_less(np.ones(100_000), 2)
    with (
        adaptpool.Client(start_server("--max-message-size", "64KiB").address) as client,
        pytest.raises(adaptpool.ResourceExhaustedError, match="by ignore"),
    ):
        client.adaptive_max_pool1d(x, 1)


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize("dtype", [bool, "i1", "u8", ">i2", "f2", ml_dtypes.bfloat16])
def test_any_dtype_may_be_masked(dtype):
    x = np.ma.array(np.ones(2, dtype), mask=[True, False])
    y = adaptpool.adaptive_max_pool1d(x, 2)
    assert (y.mask.tolist(), y.data.tolist()) == ([True, False], [0, 1])


def test_a_chosen_fill_value_survives_a_change_of_dtype():
    x = np.ma.array([5, 7], np.int16, mask=[True, False], fill_value=-9999)
    assert adaptpool.adaptive_avg_pool1d(x, 2).filled().tolist() == [-9999, 7]
