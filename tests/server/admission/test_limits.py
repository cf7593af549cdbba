import time

import numpy as np
import pytest

from adaptpool.v1 import pooling_pb2 as pb
from tests.server.frozen_reader import frozen_reader
from tests.server.refusals import fails_with
from tests.server.sample_requests import (
    MIB_OF_FLOATS,
    ONE,
    ROOM_FOR_ENDLESS,
    endless_request,
    holding_stream,
)
from tests.support.http2 import open_connection
from tests.support.observe import (
    CALLS_IN_PROGRESS,
    CALLS_WAITING,
    WITH_METRICS,
    scrape,
    wait_for_metric,
    wait_until,
    wait_until_idle,
    wait_until_reserved,
)
from tests.support.plain_client import (
    OpenStream,
    chunks,
    connect,
    max_header,
    max_request,
    open_channel,
    pool_tiny,
    reply_bytes,
)
from tests.support.server_process import PATIENCE_SECONDS


def test_outputs_above_the_budget_are_too_large(start_server):
    stub = connect(start_server("--memory-budget", "1MiB").address)
    too_large = ("RESOURCE_EXHAUSTED", "1048580 bytes", "--memory-budget is 1MiB")
    with fails_with(*too_large):
        stub.Pool(max_request(ONE, MIB_OF_FLOATS + 1))
    with fails_with(*too_large):
        OpenStream(stub, max_header((1,), MIB_OF_FLOATS + 1)).finish()
    with fails_with("RESOURCE_EXHAUSTED", "the batch", "--memory-budget"):
        stub.PoolBatch(pb.PoolBatchRequest(requests=[max_request(ONE, MIB_OF_FLOATS)] * 2))


def test_working_memory_cannot_pass_the_budget_many_times_over(start_server):
    # Two rows of 60 MB: the maxima so far are kept for every column until the second row comes.
    header = max_header((2, 60_000_000), 1)
    header.header.input.dtype = pb.DTYPE_UINT8
    header.header.specs[0].axis = 0
    stub = connect(start_server("--memory-budget", "64MiB").address)
    with fails_with("RESOURCE_EXHAUSTED", "working memory", "--memory-budget"):
        OpenStream(stub, header).finish()


def test_a_job_whose_outputs_just_fit_the_budget_runs(start_server):
    server = start_server("--memory-budget", "1MiB", *WITH_METRICS)
    stub = connect(server.address)
    x = np.arange(8 * MIB_OF_FLOATS, dtype=np.float32)
    expected = x[7::8].tobytes()
    assert stub.Pool(max_request(x, MIB_OF_FLOATS)).results[0].output.data == expected
    wait_until_idle(server)
    stream = OpenStream(stub, max_header(x.shape, MIB_OF_FLOATS))
    assert stream.finish(*chunks(x.tobytes())) == expected


def test_a_reply_above_protobufs_limit_points_to_the_stream(start_server):
    stub = connect(start_server("--memory-budget", "8GiB").address)
    with fails_with("RESOURCE_EXHAUSTED", "PoolStream"):
        stub.Pool(max_request(ONE, 1 << 29))


def test_too_much_work_is_refused_by_default(server):
    with fails_with("RESOURCE_EXHAUSTED", "--max-work"):
        connect(server.address).Pool(endless_request())


def test_a_message_above_the_limit_is_too_large(start_server):
    stub = connect(start_server("--max-message-size", "1MiB").address)
    x = np.zeros(MIB_OF_FLOATS, np.float32)
    with fails_with("RESOURCE_EXHAUSTED", "max"):
        stub.Pool(max_request(x, 1))
    with fails_with("RESOURCE_EXHAUSTED", "max"):
        OpenStream(stub, max_header(x.shape, 1)).finish(*chunks(x.tobytes()))
    assert OpenStream(stub, max_header(x.shape, 1)).finish(*chunks(x.tobytes(), 1 << 19))


def test_a_spent_budget_refuses_large_calls_whole_but_not_small_ones(start_server):
    server = start_server("--memory-budget", "4MiB", *WITH_METRICS)
    stub = connect(server.address)
    holder = holding_stream(stub, 4 * MIB_OF_FLOATS)
    wait_until_reserved(server)

    request = max_request(ONE, MIB_OF_FLOATS)
    with fails_with("UNAVAILABLE", "busy", "--memory-budget"):
        stub.Pool(request)
    with fails_with("UNAVAILABLE", "busy"):
        stub.PoolBatch(pb.PoolBatchRequest(requests=[max_request(ONE, 1), request]))
    pool_tiny(stub)
    assert scrape(server)['adaptpool_refusals_total{reason="busy_memory"}'] == 2

    holder.replies.cancel()
    wait_until_idle(server)
    assert stub.Pool(request).results


@pytest.mark.parametrize("method", ["Pool", "PoolStream"])
def test_a_large_message_needs_room_before_it_waits_to_be_decoded(start_server, method):
    server = start_server("--memory-budget", "4MiB", *WITH_METRICS)
    holder = holding_stream(connect(server.address), 4 * MIB_OF_FLOATS)
    wait_until_reserved(server)
    messages = [b"\xff" * (1 << 20)]
    if method == "PoolStream":
        messages.insert(0, max_header((MIB_OF_FLOATS,), 1).SerializeToString())
    call = open_channel(server.address).stream_unary(f"/adaptpool.v1.PoolingService/{method}")
    with fails_with("UNAVAILABLE", "--memory-budget"):
        call(iter(messages))

    holder.finish()
    wait_until_idle(server)
    with fails_with("INVALID_ARGUMENT"):
        call(iter(messages))
    wait_until_idle(server)


def test_a_streams_mask_counts_in_the_budget(start_server):
    server = start_server(*WITH_METRICS)
    header = max_header((20 << 20,), 1)
    mask = pb.Tensor(dtype=pb.DTYPE_UINT8, shape=[20 << 20], data=bytes(20 << 20))
    header.header.specs[0].mask.CopyFrom(mask)
    stream = OpenStream(connect(server.address), header)
    wait_until_reserved(server)
    assert scrape(server)["adaptpool_memory_budget_used_bytes"] > (20 + 8) << 20
    stream.replies.cancel()
    wait_until_idle(server)


def test_an_item_with_too_many_list_entries_fails_alone(server):
    good, bad = max_request(ONE, 1), max_request(ONE, 1)
    bad.specs[0].lengths.extend([1] * (1 << 22))
    reply = connect(server.address).PoolBatch(pb.PoolBatchRequest(requests=[good, bad, good]))
    assert [item.code for item in reply.items] == [0, 8, 0]
    assert "4194304 entries" in reply.items[1].message
    assert reply.items[2].response.results[0].output.data == ONE.tobytes()


def test_max_calls_refuses_pooling_but_not_questions(start_server):
    server = start_server("--max-calls", 1, *WITH_METRICS)
    stub = connect(server.address)
    holder = holding_stream(stub, 1)
    wait_for_metric(server, CALLS_IN_PROGRESS, 1)
    with fails_with("UNAVAILABLE", "--max-calls is 1"):
        pool_tiny(stub)
    assert stub.GetInfo(pb.GetInfoRequest()).limits.max_calls == 1

    assert holder.finish() == ONE.tobytes()
    # A call's place is free by the time its client has the reply.
    for _ in range(200):
        pool_tiny(stub)


def test_a_call_that_began_while_a_place_was_free_needs_one_when_its_request_comes(start_server):
    server = start_server("--max-calls", 1, *WITH_METRICS)
    stub = connect(server.address)
    late = OpenStream(stub, max_header((1,), 1))
    wait_for_metric(server, CALLS_WAITING, 1)
    holder = holding_stream(stub, 1)
    wait_for_metric(server, CALLS_IN_PROGRESS, 1)
    with fails_with("UNAVAILABLE", "--max-calls is 1"):
        late.finish(*chunks(ONE.tobytes()))
    assert holder.finish() == ONE.tobytes()


def test_small_calls_pass_a_long_job_and_cancelling_stops_it(start_server):
    server = start_server("--threads", 1, *ROOM_FOR_ENDLESS, *WITH_METRICS)
    stub = connect(server.address)
    running = stub.Pool.future(endless_request())
    wait_until_reserved(server)

    pool_tiny(stub)
    for length in (100_000, 5_000_000):
        assert stub.Pool(max_request(np.zeros(length, np.float32), 1), timeout=60).results

    with fails_with("DEADLINE_EXCEEDED"):
        stub.Pool(endless_request(), timeout=0.3)
    wait_for_metric(server, CALLS_IN_PROGRESS, 1)
    assert running.cancel()
    wait_until_idle(server)


def test_a_deadline_stops_a_running_job(start_server):
    server = start_server(*ROOM_FOR_ENDLESS, *WITH_METRICS)
    with fails_with("DEADLINE_EXCEEDED"):
        connect(server.address).Pool(endless_request(), timeout=0.5)
    wait_until_idle(server)


@pytest.mark.parametrize("messages", [[], [max_header((8,), 1), *chunks(b"1234")]])
def test_a_stalled_sender_is_told_so(start_server, messages):
    server = start_server("--stall-timeout", "200ms", *WITH_METRICS)
    with fails_with("DEADLINE_EXCEEDED", "stalled", "--stall-timeout, which is 200ms"):
        next(OpenStream(connect(server.address), *messages).replies)
    wait_until_idle(server)


def test_a_stalled_reader_loses_its_share_of_the_budget(start_server):
    server = start_server("--stall-timeout", "1s", *WITH_METRICS)
    # Without this the client's gRPC would widen its window, and buffer the reply.
    channel = open_channel(server.address, **{"http2.bdp_probe": 0})
    call = channel.stream_stream(
        "/adaptpool.v1.PoolingService/PoolStream",
        pb.PoolStreamRequest.SerializeToString,
        pb.PoolStreamResponse.FromString,
    )
    replies = call(iter([max_header((1,), 32 * MIB_OF_FLOATS), *chunks(ONE.tobytes())]))
    wait_until(lambda: "did not read the reply" in server.log())
    wait_until_idle(server)
    with fails_with("CANCELLED"):
        reply_bytes(replies)


def test_a_frozen_client_on_a_unix_socket_is_cut_off(start_server, tmp_path):
    server = start_server("--listen", f"unix:{tmp_path}/s", "--stall-timeout", "1s", *WITH_METRICS)
    with frozen_reader(server):
        wait_until_idle(server)
        pool_tiny(connect(server.address))


def test_a_pause_within_the_stall_timeout_keeps_its_unix_connection(start_server, tmp_path):
    server = start_server("--listen", f"unix:{tmp_path}/s", "--stall-timeout", "1h", *WITH_METRICS)
    with frozen_reader(server):
        time.sleep(1)
        assert scrape(server)[CALLS_IN_PROGRESS] == 1


def test_ageing_replaces_a_connection_without_cutting_its_call(start_server):
    server = start_server("--max-connection-age", "200ms", "--log-level", "debug")
    stub = connect(server.address)
    stream = OpenStream(stub, max_header((1,), 1))

    def peers():
        pool_tiny(stub)
        return {word for word in server.log().split() if word.startswith("peer=")}

    wait_until(lambda: len(peers()) > 1)
    time.sleep(0.5)
    assert stream.finish(*chunks(ONE.tobytes())) == ONE.tobytes()


def test_a_client_may_send_chunks_ahead_but_only_a_few(server):
    connection, windows = open_connection(server.address)
    connection.close()
    assert all(2 << 20 <= window <= 5 << 20 for window in windows.values()), windows


def test_a_connection_past_the_limit_is_closed(start_server):
    server = start_server("--max-connections", 2)
    first, second = (open_connection(server.address)[0] for _ in range(2))
    with first, second, pytest.raises(ConnectionError):
        open_connection(server.address)
    stub = connect(server.address)
    stub.GetInfo(pb.GetInfoRequest(), timeout=PATIENCE_SECONDS, wait_for_ready=True)
