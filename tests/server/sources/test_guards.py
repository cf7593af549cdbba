"""Names that leave the source, files that are damaged or change, and mounts that hang."""

import json
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import safetensors.numpy

from adaptpool.v1 import pooling_pb2 as pb
from tests.server.refusals import fails_with
from tests.server.sources.file_calls import expected, pool, pool_batch, pool_stream, request, rows
from tests.support.hanging_reads import Hang
from tests.support.inference_client import MAX_1D, fetch
from tests.support.observe import (
    BUDGET_USED,
    open_descriptors,
    scrape,
    wait_until,
    wait_until_idle,
)
from tests.support.plain_client import max_request, pool_tiny
from tests.support.server_process import PATIENCE_SECONDS

X = rows(3, 200_000)
SECRET = X + 10
IN_THE_HEADER, IN_THE_ELEMENTS = 0, 2_000_000


def test_every_name_that_leaves_the_source_is_a_missing_file(serve, folder, tmp_path, monkeypatch):
    _, stub = serve()
    np.save(tmp_path / "secret", SECRET)
    np.save(folder / "x", X)
    (folder / "sub").mkdir()
    (folder / "up.npy").symlink_to("../secret.npy")
    (folder / "absolute.npy").symlink_to(tmp_path / "secret.npy")
    (folder / "dangling.npy").symlink_to(tmp_path / "nothing.npy")
    (folder / "loop.npy").symlink_to("loop.npy")
    (folder / "parent").symlink_to("..")
    os.mkfifo(folder / "pipe.npy")
    monkeypatch.chdir(folder)  # A socket's path must be short.
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket.npy")
    paths = [
        *("missing.npy", "", ".", "..", "sub", "pipe.npy", "socket.npy", "x.npy/", "x.npy\0"),
        *("../secret.npy", "../nothing.npy", "sub/../../secret.npy", "../source/x.npy"),
        *("up.npy", "absolute.npy", "dangling.npy", "loop.npy", "parent/secret.npy", "y" * 3000),
        str(tmp_path / "secret.npy"),
    ]

    items = pool_batch(stub, *(request(f"data/{path}") for path in paths), request("data"))

    answers = {(item.code, item.message.rpartition("': ")[2]) for item in items}
    assert answers == {(5, "there is no such regular file in the source")}
    for name in ("", "../secret.npy", str(tmp_path / "secret.npy"), "datax.npy"):
        with fails_with("NOT_FOUND", "it is in no source"):
            pool_stream(stub, name)


def test_links_and_steps_up_that_stay_inside_are_followed(serve, folder):
    _, stub = serve()
    np.save(folder / "x", X)
    (folder / "sub").mkdir()
    (folder / "sub/link.npy").symlink_to("../x.npy")
    assert pool(stub, "data/sub/link.npy") == pool(stub, "data/sub/../x.npy") == expected(X)


def test_a_folder_that_is_swapped_with_a_link_never_leads_outside(serve, folder, tmp_path):
    _, stub = serve()
    inside = rows(2, 3)
    (folder / "real").mkdir()
    np.save(folder / "real/x", inside)
    np.save(tmp_path / "x", inside + 10)
    (folder / "link").symlink_to("..")
    done = threading.Event()

    def swap():
        while not done.is_set():
            for name in ("real", "link"):
                os.rename(folder / name, folder / "sub")
                os.rename(folder / "sub", folder / name)

    with ThreadPoolExecutor() as threads:
        swapping = threads.submit(swap)
        try:
            items = pool_batch(
                stub, *[request("data/sub/x.npy"), request("data/sub//x.npy")] * 2000
            )
        finally:
            done.set()
        swapping.result()

    assert {item.code for item in items} <= {0, 5}
    assert {r.output.data for item in items for r in item.response.results} <= {expected(inside)}


def test_damaged_files_fail_alone_and_leave_nothing_open(serve, folder, tmp_path):
    server, stub = serve()
    x = rows(2, 20)
    np.save(folder / "x", x)
    np.savez_compressed(folder / "x", x=x)
    safetensors.numpy.save_file({"x": x}, folder / "x.safetensors")
    assert pool(stub, "data/x.npy") == expected(x)
    descriptors = open_descriptors(server)

    for good in sorted(folder.iterdir()):
        whole = good.read_bytes()
        cut = [whole[:size] for size in range(0, len(whole), 3)]
        flipped = [whole[:i] + bytes([whole[i] ^ 0x55]) + whole[i + 1 :] for i in range(len(whole))]
        names = [f"{i}{good.suffix}" for i in range(len(cut + flipped))]
        for name, content in zip(names, cut + flipped, strict=True):
            (folder / name).write_bytes(content)
        *items, last = pool_batch(stub, *(request(f"data/{n}") for n in [*names, good.name]))

        assert last.response.results[0].output.data == expected(x)
        assert {item.code for item in items[: len(cut)]} <= {3, 9}
        assert {item.code for item in items} <= {0, 3, 9}
        assert not any(str(tmp_path) in item.message for item in items)
        if good.suffix == ".npz":  # It has a checksum.
            assert {r.output.data for i in items for r in i.response.results} <= {expected(x)}
    wait_until_idle(server)
    wait_until(lambda: open_descriptors(server) <= descriptors)


def test_what_the_readers_need_is_held_to_the_budget(serve, folder):
    server, stub = serve("--memory-budget", "2MiB")
    np.save(folder / "fortran", np.asfortranarray(X))
    members = {f"member{i}": np.float32([i]) for i in range(2000)}
    safetensors.numpy.save_file(members, folder / "many.safetensors")
    np.savez(folder / "many", **members)
    np.savez(folder / "some", **dict(list(members.items())[:1000]))
    with fails_with("RESOURCE_EXHAUSTED", "Fortran order", "--memory-budget is 2MiB"):
        pool(stub, "data/fortran.npy")
    for name in ("many.safetensors", "many.npz"):
        with fails_with("RESOURCE_EXHAUSTED", "its list of members"):
            pool(stub, f"data/{name}", member="member7")
    assert pool(stub, "data/some.npz", member="member7") == np.float32(7).tobytes()
    wait_until_idle(server)


def test_a_readers_memory_and_the_outputs_must_fit_the_budget_together(serve, folder):
    server, stub = serve("--memory-budget", "96MiB")
    # Undoing its order takes 81 MiB, and its pooled rows 96 MiB.
    np.lib.format.open_memmap(folder / "x.npy", "w+", np.float32, (3 << 10, 1 << 12), True)
    whole = request("data/x.npy")
    whole.specs[0].CopyFrom(pb.Spec(reduction=pb.REDUCTION_MAX, output_size=[1 << 13]))
    with fails_with("RESOURCE_EXHAUSTED", "working memory beside", "--memory-budget is 96MiB"):
        stub.Pool(whole, timeout=PATIENCE_SECONDS)
    wait_until_idle(server)


def test_a_files_job_is_held_to_the_work_limit(serve, folder):
    _, stub = serve("--max-work", "1000")
    np.save(folder / "x", X)
    with fails_with("RESOURCE_EXHAUSTED", "--max-work"):
        pool_stream(stub, "data/x.npy")


def append(path):
    with path.open("ab") as file:
        file.write(b"more")


def overwrite(path):
    with path.open("r+b") as file:
        file.write(path.read_bytes()[:128] + SECRET.tobytes())


@pytest.mark.parametrize("change", [append, overwrite, lambda path: os.truncate(path, 1000)])
@pytest.mark.parametrize("hung", ["x.npy", "before.npy"])
def test_a_file_that_changes_after_its_header_was_read_fails_alone(
    serve, folder, hanging_reads, change, hung
):
    _, stub = serve(env=hanging_reads)
    names = ["before.npy", "x.npy", "after.npy"]
    for name in names:
        np.save(folder / name, X)
    os.utime(folder / "x.npy", (0, 0))  # So that a coarse clock shows the change too.
    hang = Hang(folder / hung, IN_THE_ELEMENTS)
    call = stub.PoolBatch.future(
        pb.PoolBatchRequest(requests=[request(f"data/{n}") for n in names])
    )
    hang.await_readers(1)
    change(folder / "x.npy")
    hang.end()

    before, changed, after = call.result().items

    assert (changed.code, list(changed.response.results)) == (9, [])
    assert changed.message == "file 'data/x.npy': it changed while it was being read"
    assert before.response.results[0].output.data == expected(X)
    assert after.response.results[0].output.data == expected(X)


@pytest.mark.parametrize("offset", [IN_THE_HEADER, IN_THE_ELEMENTS])
def test_a_hung_source_holds_up_only_its_own_calls(serve, folder, tmp_path, hanging_reads, offset):
    flags = ("--source", f"other={tmp_path}", "--threads", 1, "--max-calls", 8)
    server, stub = serve(*flags, env=hanging_reads)
    np.save(folder / "x", X)
    np.save(tmp_path / "y", X)
    hang = Hang(folder / "x.npy", offset)
    both = pb.PoolBatchRequest(requests=[request("other/y.npy"), request("data/x.npy")])
    calls = [stub.PoolBatch.future(both) for _ in range(2)]
    hang.await_readers(2)
    assert (scrape(server)[BUDGET_USED] > 0) == (offset == IN_THE_ELEMENTS)

    with fails_with("UNAVAILABLE", "the source data are at their limit of 2"):
        pool(stub, "data/x.npy")
    assert pool(stub, "other/y.npy") == expected(X)
    assert stub.Pool(max_request(X, 1)).results[0].output.data == expected(X)

    # Their places and their budget come back, although their threads do not.
    for call in calls:
        call.cancel()
    wait_until_idle(server)
    with fails_with("UNAVAILABLE", "at their limit"):
        pool(stub, "data/x.npy")

    hang.end()
    wait_until(lambda: not stub.Pool.future(request("data/x.npy")).exception())


def test_hung_calls_leave_others_their_share_of_the_budget(serve, folder, hanging_reads):
    _, stub = serve("--memory-budget", "16MiB", env=hanging_reads)
    np.save(folder / "x", X)
    hang = Hang(folder / "x.npy", IN_THE_ELEMENTS)
    copy = request("data/x.npy")
    copy.specs[0].output_size[0] = -1  # With a chunk and its working memory, it holds about 4 MiB.
    calls = []
    while not calls or not calls[-1].done():
        calls.append(stub.Pool.future(copy))
        wait_until(lambda: calls[-1].done() or hang.readers() == len(calls))

    assert calls[-1].code() == grpc.StatusCode.UNAVAILABLE
    assert "its share of --memory-budget" in calls[-1].details()
    assert stub.Pool(max_request(X[:1], 1)).results[0].output.data == expected(X[:1])
    hang.end()
    assert {call.result().results[0].output.data for call in calls[:-1]} == {X.tobytes()}


def test_a_hung_call_ends_at_its_deadline_and_does_not_hold_up_a_stop(serve, folder, hanging_reads):
    server, stub = serve(env=hanging_reads)
    np.save(folder / "x", X)
    Hang(folder / "x.npy", IN_THE_ELEMENTS)
    with fails_with("DEADLINE_EXCEEDED"):
        stub.Pool(request("data/x.npy"), timeout=0.1)
    inputs = [{"name": "input", "parameters": {"file": "data/x.npy"}}]
    body = {"inputs": inputs, "parameters": {"output_size": 1, "timeout": 100_000}}
    assert fetch(server, MAX_1D, json.dumps(body)).status == 504
    wait_until_idle(server)
    pool_tiny(stub)
    assert server.stop() == 0


def test_a_hung_call_with_no_deadline_ends_at_the_stall_timeout(serve, folder, hanging_reads):
    server, stub = serve("--stall-timeout", "200ms", env=hanging_reads)
    np.save(folder / "x", X)
    Hang(folder / "x.npy", IN_THE_ELEMENTS)

    # On a busy machine the client may be the one that stalls, and then it tries again.
    def source_stalls():
        call = stub.Pool.future(request("data/x.npy"))
        return call.code() == grpc.StatusCode.DEADLINE_EXCEEDED and "source" in call.details()

    wait_until(source_stalls)
    wait_until_idle(server)
