"""A client cannot crash the server, reach memory that it did not bring, or hold any once gone."""

import itertools
import mmap
import os
import socket
import struct
import threading

import grpc
import numpy as np
import pytest

from adaptpool.v1 import pooling_pb2 as pb
from tests.server.shared_memory import jobs
from tests.server.shared_memory.jobs import MORE, assert_pools, calls, tiny_job, tiny_region
from tests.support.observe import (
    BUDGET_USED,
    CALLS_IN_PROGRESS,
    open_descriptors,
    scrape,
    wait_for_metric,
    wait_until,
    wait_until_idle,
)
from tests.support.plain_client import max_header, open_channel
from tests.support.plain_memory_client import (
    REGIONS,
    SEAL_GROW,
    SEAL_SHRINK,
    SEAL_WRITE,
    SEALS,
    SHARED_BYTES,
    MemoryConnection,
    Region,
    frame,
    make_memfd,
    mapped_memfds,
    memfd_create,
)
from tests.support.processes import running

INT64_MAX = (1 << 63) - 1


def assert_refused(response, code, words):
    assert (response.code, words in response.message) == (code, True), response


def assert_holds_nothing(server, descriptors):
    wait_until_idle(server)
    wait_for_metric(server, REGIONS, 0)
    wait_for_metric(server, SHARED_BYTES, 0)
    assert mapped_memfds(server) == 0
    wait_until(lambda: open_descriptors(server) <= descriptors)


def test_only_a_sealed_and_writable_memfd_is_taken(start_local, tmp_path):
    server = start_local()
    descriptors = open_descriptors(server)
    (tmp_path / "file").write_bytes(bytes(4096))
    sealed = make_memfd(4096)
    refused = [
        (os.open(tmp_path / "file", os.O_RDWR), "not a memfd"),
        (os.open(tmp_path, os.O_RDONLY), "not a memfd"),
        *((end, "not a memfd") for end in os.pipe()),
        (memfd_create(0), "not a memfd"),
        (make_memfd(4096, 0), "sealed"),
        (make_memfd(4096, SEAL_GROW), "sealed"),
        (make_memfd(4096, SEAL_SHRINK), "sealed"),
        (make_memfd(0), "empty"),
        (make_memfd(4096, SEALS | SEAL_WRITE), "writing"),
        (os.open(f"/proc/self/fd/{sealed}", os.O_RDONLY), "writing"),
    ]
    connection = MemoryConnection(server.address)
    for fd, words in refused:
        assert_refused(connection.attach(fd), jobs.INVALID_ARGUMENT, words)
        os.close(fd)
    assert_refused(connection.attach(), jobs.INVALID_ARGUMENT, "without a descriptor")
    # Were the server to keep this one, the connection would never close.
    assert_refused(connection.attach(connection.socket.fileno()), jobs.INVALID_ARGUMENT, "memfd")
    assert connection.attach(*[sealed] * 50).code == 0
    assert connection.ask(pb.MemoryRequest(), [sealed] * 50).code == jobs.FAILED_PRECONDITION
    assert_refused(connection.attach(), jobs.INVALID_ARGUMENT, "without a descriptor")
    os.close(sealed)
    connection.close()
    assert_holds_nothing(server, descriptors)


def test_a_wrong_token_reaches_nothing_and_no_token_is_logged(start_local):
    server = start_local("--log-level", "debug")
    region, connection = tiny_region(server.address), MemoryConnection(server.address)
    token = region.token
    for wrong in [b"", token[:-1], token + b"\0", token[:-1] + bytes([token[-1] ^ 1]), bytes(16)]:
        for field in ("input", "outputs"):
            request = tiny_job(region[:64], region[64:84])
            getattr(request, field).token = wrong
            assert_refused(connection.ask(request), jobs.NOT_FOUND, f"{field}.token")
    assert region.memory[:64] == bytes(64)
    assert_pools(server.address, connection, region)
    assert len({connection.attach(region.fd).token for _ in range(20)} | {token}) == 21
    assert "NOT_FOUND" in server.log()
    assert token.hex() not in server.log()
    assert token.decode(errors="replace") not in server.log()


def test_grpc_takes_no_token_on_any_listener(start_local):
    server = start_local("--listen", "127.0.0.1:0")
    region = tiny_region(server.address)
    request = tiny_job(region[:64], region[64:84]).SerializeToString()
    for address in server.addresses:
        channel = open_channel(address)
        for method in ("Pool", "PoolBatch", "PoolStream"):
            with pytest.raises(grpc.RpcError) as refusal:
                channel.unary_unary(f"/adaptpool.v1.PoolingService/{method}")(request)
            assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert region.memory[:64] == bytes(64)


def test_ranges_outside_a_region_are_refused(start_local):
    server = start_local()
    region, connection = tiny_region(server.address), MemoryConnection(server.address)
    ranges = [(-1, 20), (109, 20), (129, 0), (0, 129), (64, -1), (4096, 20), (-INT64_MAX - 1, 20)]
    ranges += [(INT64_MAX, 20), (20, INT64_MAX), (INT64_MAX, INT64_MAX), (-64, INT64_MAX)]
    for offset, size in ranges:
        wrong = pb.SharedBytes(token=region.token, offset=offset, size=size)
        for request in (tiny_job(wrong, region[64:84]), tiny_job(region[:64], wrong)):
            assert_refused(connection.ask(request), jobs.INVALID_ARGUMENT, "has 128 bytes")
        assert connection.ask(tiny_job(region[:64], None)) == MORE
        piece = pb.MemoryRequest(input=wrong)
        assert_refused(connection.ask(piece), jobs.INVALID_ARGUMENT, "has 128 bytes")
    assert region.memory[:64] == bytes(64)


def test_input_that_overlaps_the_outputs_is_refused_under_any_token(start_local):
    server = start_local()
    region, connection = tiny_region(server.address), MemoryConnection(server.address)
    alias = pb.SharedBytes(token=connection.attach(region.fd).token, offset=63, size=20)
    for outputs, source in [
        (region[:65], region[64:84]),
        (region[64:], region[45:65]),
        (region[:], region[64:84]),
        (region[:64], alias),
    ]:
        assert_refused(connection.ask(tiny_job(outputs, source)), jobs.INVALID_ARGUMENT, "overlaps")
    assert connection.ask(tiny_job(region[:64], region[64:70])) == MORE
    piece = pb.MemoryRequest(input=region[60:74])
    assert_refused(connection.ask(piece), jobs.INVALID_ARGUMENT, "overlaps")


def test_requests_out_of_form_are_refused_and_the_connection_goes_on(start_local):
    server = start_local("--max-message-size", "1MiB", "--max-work", 1000)
    region, connection = tiny_region(server.address), MemoryConnection(server.address)
    job = tiny_job(region[:64], region[64:84])

    def changed(**fields):
        request = tiny_job(region[:64], region[64:84])
        request.MergeFrom(pb.MemoryRequest(**fields))
        return connection.ask(request)

    def with_input(**fields):
        return changed(header=pb.PoolRequest(input=pb.Tensor(**fields)))

    assert_refused(changed(attach=True), jobs.INVALID_ARGUMENT, "alone")
    assert_refused(with_input(data=b"1234"), jobs.INVALID_ARGUMENT, "input.data")
    assert_refused(with_input(shape=[INT64_MAX]), jobs.INVALID_ARGUMENT, "input")
    assert_refused(with_input(shape=[1000]), jobs.RESOURCE_EXHAUSTED, "--max-work")
    assert_refused(with_input(data=bytes(2 << 20)), jobs.RESOURCE_EXHAUSTED, "--max-message-size")
    alone = pb.MemoryRequest(outputs=region[:64])
    assert_refused(connection.ask(alone), jobs.INVALID_ARGUMENT, "without a header")
    assert connection.ask(tiny_job(region[:64], None)) == MORE
    assert_refused(connection.ask(job), jobs.INVALID_ARGUMENT, "waits for more input")
    connection.socket.sendall(struct.pack("<I", 3) + b"\xff\xff\xff")
    assert_refused(connection.receive(), jobs.INVALID_ARGUMENT, "not valid Protobuf")
    assert_pools(server.address, connection, region)
    assert scrape(server)[BUDGET_USED] == 0


def test_regions_are_limited_in_number_and_in_bytes(start_local):
    server = start_local("--max-shared-regions", 3, "--max-shared-memory", "1MiB")
    small, rest, huge = make_memfd(1), make_memfd((1 << 20) - 128), make_memfd(1 << 60)
    region, connection = tiny_region(server.address), MemoryConnection(server.address)
    assert_refused(connection.attach(huge), jobs.RESOURCE_EXHAUSTED, "--max-shared-memory is 1MiB")
    assert connection.attach(rest).code == 0
    assert_refused(connection.attach(small), jobs.UNAVAILABLE, "--max-shared-memory is 1MiB")
    connection.close()
    wait_for_metric(server, REGIONS, 1)

    connection = MemoryConnection(server.address)
    assert [connection.attach(small).code for _ in range(2)] == [0, 0]
    assert_refused(connection.attach(small), jobs.UNAVAILABLE, "--max-shared-regions is 3")
    assert scrape(server)['adaptpool_refusals_total{reason="shared_memory"}'] == 3
    assert_pools(server.address, connection, region)
    for fd in (small, rest, huge):
        os.close(fd)


@pytest.mark.parametrize("dtype", [pb.DTYPE_FLOAT32, pb.DTYPE_BFLOAT16, pb.DTYPE_INT8])
def test_changing_bytes_and_punching_holes_spoils_only_that_result(start_local, dtype):
    server = start_local("--threads", 2)
    size, item = 8 << 20, {pb.DTYPE_FLOAT32: 4, pb.DTYPE_BFLOAT16: 2, pb.DTYPE_INT8: 1}[dtype]
    region, connection = Region(server.address, 2 * size), MemoryConnection(server.address)
    # Random bits hold NaNs, and sums that overflow, which are the cells that get read twice.
    noise = np.random.default_rng(0).bytes(1 << 20)
    specs = [
        pb.Spec(reduction=pb.REDUCTION_MAX, output_size=[37, 50], return_indices=True),
        pb.Spec(reduction=pb.REDUCTION_MIN, output_size=[1, 1], return_indices=True, ignore=0),
        pb.Spec(reduction=pb.REDUCTION_AVG, output_size=[7, 3000]),
        pb.Spec(
            reduction=pb.REDUCTION_SUM,
            output_size=[100, 100],
            ignore=0,
            windows=pb.WINDOW_RULE_OVERLAP,
        ),
    ]
    # Another client, whose jobs run beside the spoilt ones.
    x = np.random.default_rng(2).standard_normal(1 << 20, np.float32)
    bystander = Region(server.address, 4096 + x.nbytes)
    bystander.memory[4096:] = x.tobytes()
    own_job = pb.MemoryRequest(
        header=max_header(x.shape, 1024).header, outputs=bystander[:4096], input=bystander[4096:]
    )
    done = threading.Event()

    def meddle():
        random = np.random.default_rng(1)
        while not done.is_set():
            write, punch = (int(start) << 19 for start in random.integers(0, 31, 2))
            region.memory[write : write + len(noise)] = noise
            region.memory.madvise(mmap.MADV_REMOVE, punch, 1 << 19)

    meddler = threading.Thread(target=meddle)
    meddler.start()
    try:
        for items, pieces in itertools.product((1, 8), (1, 1, 3)):
            bystander.memory[:4096] = bytes(4096)
            bystander.connection.send(own_job)
            shape = [items, size // item // items // 1024, 1024]
            header = pb.PoolRequest(input=pb.Tensor(dtype=dtype, shape=shape), specs=specs)
            cuts = [size + size * i // pieces for i in range(pieces + 1)]
            first, *rest = (region[start:stop] for start, stop in itertools.pairwise(cuts))
            request = pb.MemoryRequest(header=header, outputs=region[:size], input=first)
            response = connection.ask(request)
            for piece in rest:
                assert response == MORE
                response = connection.ask(pb.MemoryRequest(input=piece))
            assert len(response.response.results) == len(specs)
            assert bystander.connection.receive().HasField("response")
            assert bystander.memory[:4096] == x.reshape(1024, -1).max(axis=1).tobytes()
    finally:
        done.set()
        meddler.join()
    with pytest.raises(PermissionError):
        os.ftruncate(region.fd, 0)
    assert_pools(server.address, connection)


STEPS = ["connected", "half a length", "half an attach", "attached", "between pieces"]


@pytest.mark.parametrize("step", [*STEPS, "in a job", "before reading its responses"])
def test_a_client_that_is_killed_leaves_nothing_behind(start_local, step):
    server = start_local("--max-work", 1 << 60)
    descriptors = open_descriptors(server)
    connection = MemoryConnection(server.address)
    request, region = jobs.endless_job(server.address)
    if step == "half a length":
        connection.socket.sendall(b"\x10\0")
    elif step == "half an attach":
        socket.send_fds(connection.socket, [frame(pb.MemoryRequest(attach=True))[:5]], [region.fd])
    elif step == "attached":
        assert connection.attach(region.fd).code == 0
    elif step == "between pieces":
        assert connection.ask(tiny_job(region[:64], region[64:70])) == MORE
    elif step == "in a job":
        connection.send(request)
        wait_for_metric(server, CALLS_IN_PROGRESS, 1)
    elif step == "before reading its responses":
        connection.socket.sendall(frame(tiny_job(region[:64], region[64:84])) * 1000)

    # The connections are handed to a process that is then their only holder.
    held = [connection.socket.fileno(), region.connection.socket.fileno()]
    with running("sleep", "600", pass_fds=held) as client:
        connection.close()
        region.connection.close()
        assert scrape(server)[REGIONS] >= 1
        client.kill()
    assert_holds_nothing(server, descriptors)
    assert_pools(server.address)


def test_a_stalled_client_is_cut_off_but_an_idle_one_is_not(start_local):
    server = start_local("--stall-timeout", "300ms")
    region = tiny_region(server.address)
    idle, in_message, in_job, unread, trickling = (
        MemoryConnection(server.address) for _ in range(5)
    )
    assert_pools(server.address, idle, region)
    in_message.socket.sendall(struct.pack("<I", 1 << 20))
    assert in_job.ask(tiny_job(region[:64], None)) == MORE
    with pytest.raises(ConnectionError):
        unread.socket.sendall(frame(pb.MemoryRequest()) * (1 << 20))
    assert trickling.ask(tiny_job(region[:64], None)) == MORE
    with pytest.raises((EOFError, ConnectionError)):
        wait_until(lambda: trickling.ask(pb.MemoryRequest()) != MORE)
    assert (in_message.socket.recv(1), in_job.socket.recv(1)) == (b"", b"")
    wait_until_idle(server)
    assert scrape(server)[calls("DEADLINE_EXCEEDED")] == 2
    assert_pools(server.address, idle, region)
