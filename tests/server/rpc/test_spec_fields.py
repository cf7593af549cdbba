"""Spans, counts and exact numbers, through generated stubs alone."""

import numpy as np
import pytest

from adaptpool.v1 import pooling_pb2 as pb
from tests.server.refusals import fails_with
from tests.support.observe import BUDGET_USED, WITH_METRICS, scrape, wait_until, wait_until_idle
from tests.support.plain_client import OpenStream, chunks, connect, max_header
from tests.support.server_process import PATIENCE_SECONDS


def sum_of_values(dtype, *values):
    return pb.PoolRequest(
        input=pb.Tensor(dtype=dtype, shape=[len(values)], values=values),
        specs=[pb.Spec(reduction=pb.REDUCTION_SUM, output_size=[1])],
    )


@pytest.mark.parametrize("dtype", [pb.DTYPE_INT64, pb.DTYPE_UINT64])
def test_a_reply_in_values_is_exact_or_refused(server, dtype):
    stub = connect(server.address)
    exact, rounded = sum_of_values(dtype, 2**53, 2), sum_of_values(dtype, 2**53, 1)
    assert stub.Pool(exact).results[0].output.values == [2**53 + 2]
    with fails_with("INVALID_ARGUMENT", "results[0].output[0] is 9007199254740993"):
        stub.Pool(rounded)
    failed, done = stub.PoolBatch(pb.PoolBatchRequest(requests=[rounded, exact])).items
    assert (failed.code, len(failed.response.results)) == (3, 0)
    assert done.response.results[0].output.values == [2**53 + 2]


def test_spans_can_be_typed_by_hand(server):
    spans = pb.Tensor(shape=[3, 2], values=[3, 6, 4, 4, 0, 2])
    spec = pb.Spec(reduction=pb.REDUCTION_MAX, spans=[spans], return_counts=True)
    request = pb.PoolRequest(input=pb.Tensor(shape=[6], values=[1, 5, 2, 3, 9, 4]), specs=[spec])
    (result,) = connect(server.address).Pool(request).results
    assert (result.output.values, result.counts.values) == ([9, 0, 5], [3, 0, 2])


def test_deeply_nested_spans_are_refused_without_being_planned(server):
    depth = 5000
    rows = np.int32([[i, 2 * depth - i] for i in range(depth)])
    spans = pb.Tensor(dtype=pb.DTYPE_INT32, shape=rows.shape, data=rows.tobytes())
    header = max_header((2 * depth,) * 3)
    header.header.specs[0].spans.extend([spans] * 3)
    with fails_with("RESOURCE_EXHAUSTED"):
        OpenStream(connect(server.address), header, timeout=PATIENCE_SECONDS).finish()


def test_a_streams_spans_count_against_the_budget_and_its_counts_come_last(start_server):
    server = start_server(*WITH_METRICS)
    count = 100_000
    spans = pb.Tensor(dtype=pb.DTYPE_UINT8, shape=[count, 2], data=bytes([1, 3] * count))
    header = max_header((3,))
    header.header.specs[0].MergeFrom(
        pb.Spec(spans=[spans], return_indices=True, return_counts=True)
    )
    stream = OpenStream(connect(server.address), header)
    outputs, windows = count * (4 + 8 + 8), count * 16
    wait_until(lambda: scrape(server)[BUDGET_USED] >= outputs + windows)
    expected = [np.float32(7), np.int64(1), np.int64(2)]
    reply = stream.finish(*chunks(np.float32([9, 7, 5]).tobytes()))
    assert reply == b"".join(element.tobytes() * count for element in expected)
    wait_until_idle(server)


def test_a_streams_weights_count_against_the_budget(start_server):
    server = start_server(*WITH_METRICS)
    count = 1 << 20
    weights = np.full(count, 0.5, np.float16).tobytes()
    header = max_header((count,), 1)
    header.header.input.dtype = pb.DTYPE_UINT8
    spec = header.header.specs[0]
    spec.reduction = pb.REDUCTION_SUM
    spec.weights.CopyFrom(pb.Tensor(dtype=pb.DTYPE_FLOAT16, shape=[count], data=weights))
    stream = OpenStream(connect(server.address), header)
    wait_until(lambda: scrape(server)[BUDGET_USED] >= count * (2 + 4))
    assert stream.finish(*chunks(bytes([1]) * count)) == np.float64(count / 2).tobytes()
    wait_until_idle(server)
