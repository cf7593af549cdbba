"""What docs/shared-memory.md promises a client that keeps to it."""

import signal
import socket

import numpy as np
import pytest

from adaptpool.v1 import pooling_pb2 as pb
from tests.server.shared_memory import jobs
from tests.server.shared_memory.jobs import MORE, assert_pools, calls, tiny_job, tiny_region
from tests.support.certificates import make_certificates
from tests.support.observe import (
    BUDGET_USED,
    CALLS_IN_PROGRESS,
    scrape,
    wait_for_metric,
    wait_until,
)
from tests.support.plain_client import connect, max_header, pool_tiny
from tests.support.plain_memory_client import (
    REGIONS,
    SHARED_BYTES,
    MemoryConnection,
    Region,
    mapped_memfds,
)


def info_of(server):
    return connect(server.address).GetInfo(pb.GetInfoRequest())


def test_it_is_offered_beside_each_unix_socket_until_the_server_stops(start_local, tmp_path):
    other = f"unix:{tmp_path}/other"
    limits = ("--max-shared-regions", 7, "--max-shared-memory", "3MiB")
    server = start_local("--listen", other, *limits)
    info = info_of(server)
    assert info.shared_memory
    assert (info.limits.max_shared_regions, info.limits.max_shared_memory) == (7, 3 << 20)
    assert (tmp_path / "s.memory").stat().st_mode == (tmp_path / "s").stat().st_mode
    assert_pools(server.address)
    assert_pools(other)
    assert server.stop() == 0
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flags", "env"), [(["--no-shared-memory"], {}), ([], {"ADAPTPOOL_NO_SHARED_MEMORY": "1"})]
)
def test_it_can_be_turned_off(start_local, tmp_path, flags, env):
    assert not info_of(start_local(*flags, env=env)).shared_memory
    assert not (tmp_path / "s.memory").exists()


def test_it_is_no_way_round_tls(start_local, tmp_path):
    make_certificates(tmp_path)
    start_local("--tls-cert", tmp_path / "server.crt", "--tls-key", tmp_path / "server.key")
    assert not (tmp_path / "s.memory").exists()


def test_a_path_with_no_room_for_the_suffix_still_serves_grpc(start_server, tmp_path):
    server = start_server("--listen", "unix:" + f"{tmp_path}/".ljust(104, "s"))
    assert not info_of(server).shared_memory
    pool_tiny(connect(server.address))


def test_a_server_on_tcp_alone_offers_none(server):
    assert not info_of(server).shared_memory


def test_outputs_are_padded_in_order_and_their_size_can_be_asked_for(start_local):
    server = start_local()
    region, connection = Region(server.address, 1024), MemoryConnection(server.address)
    region.memory[:] = b"\xaa" * 1024
    region.memory[1001:1021] = jobs.TINY_INPUT
    request = tiny_job(None, region[1001:1021])
    request.header.name = "two"
    request.header.specs[0].return_indices = True
    request.header.specs.add(reduction=pb.REDUCTION_SUM, output_size=[1])
    expected = bytearray(region.memory)

    assert connection.ask(request) == pb.MemoryResponse(needed_output_bytes=192)
    request.outputs.CopyFrom(region[3:194])
    assert connection.ask(request) == pb.MemoryResponse(needed_output_bytes=192)
    assert region.memory[:] == expected

    request.outputs.size = 192
    response = connection.ask(request).response
    assert response.name == "two"
    assert response.results[0].indices == pb.Tensor(dtype=pb.DTYPE_INT64, shape=[3])
    expected[3:15] = jobs.TINY_OUTPUT
    expected[67:91] = np.int64([1, 1, 3]).tobytes()
    expected[131:135] = np.float32(15).tobytes()
    assert region.memory[:] == expected
    metrics = scrape(server)
    assert metrics[calls("OK")] == metrics['adaptpool_call_seconds_count{method="SharedMemory"}']
    assert metrics[calls("OK")] == 1
    assert metrics['adaptpool_received_bytes_total{method="SharedMemory"}'] == 20
    assert metrics['adaptpool_sent_bytes_total{method="SharedMemory"}'] == 40


def test_pieces_of_any_size_go_through_one_slot(start_local):
    server = start_local()
    x = np.random.default_rng(0).standard_normal(3_000_000, np.float32)
    data, piece = x.tobytes(), 1_000_003
    slot, outputs = Region(server.address, piece), Region(server.address, 4096)
    connection = MemoryConnection(server.address)
    start = pb.MemoryRequest(header=max_header(x.shape, 1000).header, outputs=outputs[:])
    response = connection.ask(start)
    for offset in range(0, len(data), piece):
        assert response == MORE
        part = data[offset : offset + piece]
        slot.memory[: len(part)] = part
        response = connection.ask(pb.MemoryRequest(input=slot[: len(part)]))
    assert response.HasField("response")
    assert outputs.memory[:4000] == x.reshape(1000, -1).max(axis=1).tobytes()
    assert scrape(server)[BUDGET_USED] == 0


def test_pieces_after_an_error_are_each_answered_and_the_connection_goes_on(start_local):
    server = start_local()
    region, connection = tiny_region(server.address), MemoryConnection(server.address)
    connection.send(tiny_job(region[:64], region[64:80]))
    for _ in range(3):
        connection.send(pb.MemoryRequest(input=region[64:80]))
    first, second, *others = (connection.receive() for _ in range(4))
    assert first == MORE
    assert (second.code, "too long" in second.message) == (jobs.INVALID_ARGUMENT, True)
    assert [response.code for response in others] == [jobs.FAILED_PRECONDITION] * 2
    assert_pools(server.address, connection, region)


def test_a_released_region_lasts_until_its_job_ends(start_local):
    server = start_local()
    source, outputs = tiny_region(server.address), Region(server.address, 64)
    connection = MemoryConnection(server.address)
    assert connection.ask(tiny_job(outputs[:], source[64:70])) == MORE
    outputs.connection.close()
    probe = MemoryConnection(server.address)
    wait_until(lambda: probe.ask(tiny_job(outputs[:1], source[64:84])).code == jobs.NOT_FOUND)
    assert (scrape(server)[REGIONS], scrape(server)[SHARED_BYTES]) == (2, 192)

    assert connection.ask(pb.MemoryRequest(input=source[70:84])).HasField("response")
    assert outputs.memory[:12] == jobs.TINY_OUTPUT
    assert (scrape(server)[REGIONS], mapped_memfds(server)) == (1, 1)


def test_the_server_closes_its_side_once_a_cancelled_job_has_stopped(start_local):
    server = start_local("--max-work", 1 << 60)
    request, _region = jobs.endless_job(server.address)
    connection = MemoryConnection(server.address)
    connection.send(request)
    wait_for_metric(server, CALLS_IN_PROGRESS, 1)
    connection.socket.shutdown(socket.SHUT_WR)
    assert connection.receive().code == 1
    assert connection.socket.recv(1) == b""
    metrics = scrape(server)
    assert (metrics[calls("CANCELLED")], metrics[BUDGET_USED]) == (1, 0)


def test_a_job_takes_a_place_and_a_drain_waits_for_it(start_local):
    server = start_local("--max-calls", 1)
    region, connection = tiny_region(server.address), MemoryConnection(server.address)
    source, header = Region(server.address, 1 << 17), max_header((1 << 15,), 1).header
    source.memory[-4:] = np.float32(7).tobytes()
    first = pb.MemoryRequest(header=header, outputs=region[:64], input=source[: 1 << 16])
    assert connection.ask(first) == MORE
    other, job = MemoryConnection(server.address), tiny_job(region[:64], region[64:84])
    busy = other.ask(job)
    assert (busy.code, "--max-calls" in busy.message) == (jobs.UNAVAILABLE, True)

    server.process.send_signal(signal.SIGTERM)
    wait_until(lambda: "stopping" in other.ask(job).message)
    assert connection.ask(pb.MemoryRequest(input=source[1 << 16 :])).HasField("response")
    assert region.memory[:4] == np.float32(7).tobytes()
    assert server.process.wait() == 0


def test_a_job_takes_its_outputs_from_the_budget(start_local):
    server = start_local("--memory-budget", "64MiB")
    region = Region(server.address, 81 << 20)
    holder, other = MemoryConnection(server.address), MemoryConnection(server.address)

    whole, half = 1 << 17, 1 << 16

    def job(output_mib, input_bytes):
        header = max_header((whole // 4,), output_mib << 18).header
        return pb.MemoryRequest(header=header, outputs=region[whole:], input=region[:input_bytes])

    assert other.ask(job(80, whole)).code == jobs.RESOURCE_EXHAUSTED
    assert holder.ask(job(40, half)) == MORE
    assert scrape(server)[BUDGET_USED] >= 40 << 20
    busy = other.ask(job(40, whole))
    assert (busy.code, "--memory-budget" in busy.message) == (jobs.UNAVAILABLE, True)
    assert holder.ask(pb.MemoryRequest(input=region[:half])).HasField("response")
    assert other.ask(job(40, whole)).HasField("response")


def test_after_a_restart_a_memfd_needs_a_new_token(start_local):
    server = start_local()
    region = tiny_region(server.address)
    server.stop(signal.SIGKILL)
    connection = MemoryConnection(start_local().address)
    assert connection.ask(tiny_job(region[:64], region[64:84])).code == jobs.NOT_FOUND
    region.token = connection.attach(region.fd).token
    assert_pools(server.address, connection, region)


def test_a_header_that_names_a_file_is_refused_by_name(start_local, tmp_path):
    connection = MemoryConnection(start_local("--source", f"data={tmp_path}").address)
    header = pb.PoolRequest(file=pb.File(name="data/x.npy"))
    response = connection.ask(pb.MemoryRequest(header=header))
    assert (response.code, "header.file is set" in response.message) == (
        jobs.INVALID_ARGUMENT,
        True,
    )
