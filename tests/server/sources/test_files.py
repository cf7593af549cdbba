"""A file in a source stands for a tensor, in every method and protocol."""

import json
import os

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from adaptpool.v1 import pooling_pb2 as pb
from tests.server.refusals import failed_start, fails_with
from tests.server.sources.file_calls import expected, pool, pool_batch, pool_stream, request, rows
from tests.support.inference_client import MAX_1D, call_grpc, fetch
from tests.support.observe import memory_mib, wait_until_idle
from tests.support.plain_client import OpenStream, chunks, connect, max_request


@pytest.mark.parametrize("shape", [(0, 5), (3, 5), (7, 100_001)])
def test_every_format_and_order_gives_the_tensors_result(serve, folder, shape):
    server, stub = serve()
    x = rows(*shape)
    stored = {"c": x, "f": np.asfortranarray(x), "big": x.astype(">f8"), "bool": x > 0.99}
    for name, array in stored.items():
        np.save(folder / name, array)
    np.savez(folder / "plain", **stored)
    np.savez_compressed(folder / "deflated", only=stored["f"])
    safetensors.numpy.save_file({"x": x, "y": -x}, folder / "a.safetensors")

    for call in (pool, pool_stream):
        for name, array in stored.items():
            assert call(stub, f"data/{name}.npy") == expected(array)
            assert call(stub, "data/plain.npz", member=name) == expected(array)
        assert call(stub, "data/deflated.npz") == expected(x)
        assert call(stub, "data/a.safetensors", member="y") == expected(-x)
    wait_until_idle(server)


def test_a_batch_mixes_tensors_and_sources_and_each_item_fails_alone(serve, folder, tmp_path):
    _, stub = serve("--source", f"outer={tmp_path}")
    x, y = rows(3, 200_000), rows(2, 9)
    np.save(folder / "x", x)
    np.save(tmp_path / "y", y)
    (folder / "short.npy").write_bytes((folder / "x.npy").read_bytes()[:-1])
    two_axes_too_many = request("outer/y.npy")
    two_axes_too_many.specs[0].output_size.extend([1, 1])

    items = pool_batch(
        stub,
        request("nowhere/x.npy"),
        request("data/x.npy"),
        max_request(y, 1),
        pb.PoolRequest(),
        request("data/short.npy"),
        two_axes_too_many,
        request("outer/y.npy"),
        request("data/missing.npy"),
        request("outer/source/x.npy"),
    )

    assert [item.code for item in items] == [5, 0, 0, 3, 9, 3, 0, 5, 0]
    results = [result.output.data for item in items for result in item.response.results]
    assert results == [expected(x), expected(y), expected(y), expected(x)]
    assert "file 'data/short.npy': truncated" in items[4].message
    assert "starts with data/ or outer/" in items[0].message


def test_a_file_may_be_far_larger_than_the_budget_and_the_message_limit(serve, folder):
    server, stub = serve("--memory-budget", "8MiB", "--max-message-size", "64KiB")
    x = np.lib.format.open_memmap(folder / "sparse.npy", "w+", np.uint8, (2, 100 << 20))
    x[0, 12345], x[1, -1] = 7, 9
    x.flush()
    before = memory_mib(server, "VmHWM")
    assert pool(stub, "data/sparse.npy") == bytes([7, 9])
    assert memory_mib(server, "VmHWM") - before < 50


def test_a_member_that_cannot_be_pooled_is_refused_with_the_way_out(serve, folder):
    _, stub = serve()
    np.savez(folder / "a", x=rows(2, 3), words=["a"], half=np.ones(2, ml_dtypes.bfloat16))
    np.save(folder / "b", rows(2, 3))
    for name, member, words in [
        ("a.npz", "", "member is not set; it has 'x' (float32 [2,3]), 'words'"),
        ("a.npz", "z", "it has no member 'z'"),
        ("a.npz", "日" * 100, f"it has no member '{'日' * 66}...'"),
        ("a.npz", "words", "an array of strings"),
        ("a.npz", "half", "opaque 2-byte type"),
        ("b.npy", "x", "it has one array"),
    ]:
        with fails_with("INVALID_ARGUMENT", f"file 'data/{name}'", words):
            pool(stub, f"data/{name}", member=member)


def test_a_copy_with_another_size_or_mtime_is_refused(serve, folder):
    _, stub = serve()
    x = rows(2, 3)
    np.save(folder / "x", x)
    os.utime(folder / "x.npy", (0, 1000.75))
    assert pool(stub, "data/x.npy", size=152, mtime=1000) == expected(x)
    for fields in ({"size": 0}, {"size": 152, "mtime": 1001}):
        with fails_with("FAILED_PRECONDITION", "it has 152 bytes and the mtime 1000"):
            pool_stream(stub, "data/x.npy", **fields)


def test_elements_beside_a_file_are_refused(serve, folder):
    server, stub = serve()
    np.save(folder / "x", rows(2, 3))
    both = max_request(rows(2, 3), 1)
    both.file.name = "data/x.npy"
    with fails_with("INVALID_ARGUMENT", "input and file are both set"):
        stub.Pool(both)
    header = pb.PoolStreamRequest(header=request("data/x.npy"))
    for size in (1, 1 << 20):
        with fails_with("INVALID_ARGUMENT", "its header names a file"):
            OpenStream(stub, header).finish(*chunks(bytes(size)))
    wait_until_idle(server)


def test_there_is_no_source_by_default(server):
    stub = connect(server.address)
    assert not stub.GetInfo(pb.GetInfoRequest()).sources
    with fails_with("NOT_FOUND", "start it with --source"):
        pool(stub, "data/x.npy")


def test_the_variable_gives_sources_and_only_their_names_are_listed(start_server, tmp_path):
    server = start_server(env={"ADAPTPOOL_SOURCE": f"b={tmp_path},a={tmp_path}"})
    info = connect(server.address).GetInfo(pb.GetInfoRequest())
    assert info.sources == ["a", "b"]
    assert str(tmp_path) not in str(info)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (["."], "NAME=DIR"),
        (["a/b=."], "letters"),
        (["a="], "a folder that exists"),
        ([f"a={__file__}"], "a folder that exists"),
        (["a=.", "a=.."], "the only source named a"),
    ],
)
def test_a_bad_source_stops_the_start(server_bin, values, words):
    assert words in failed_start(*(f"--source={value}" for value in values), status=2)


def infer(server, *more_inputs, **tensor):
    inputs = [{"name": "input", **tensor}, *more_inputs]
    return fetch(server, MAX_1D, json.dumps({"inputs": inputs, "parameters": {"output_size": 1}}))


def test_an_inference_input_names_a_file_over_http(serve, folder):
    server, _ = serve()
    np.savez(folder / "a", x=np.int16([[1, 5, 2], [4, 3, 9]]), y=[0])
    (folder / "empty.npy").touch()
    named = {"parameters": {"file": "data/a.npz", "member": "x"}}
    mask = {"name": "mask", "datatype": "BOOL", "shape": [3], "data": [1, 0, 0]}

    for declared in ({}, {"datatype": "INT16"}, {"shape": [2, -1]}):
        assert infer(server, **named, **declared).json["outputs"][0]["data"] == [5, 9]
    assert infer(server, mask, **named).json["outputs"][0]["data"] == [1, 4]
    for reply, status, words in [
        (infer(server, **named, datatype="FP32"), 400, "it is INT16 [2,3]"),
        (infer(server, **named, shape=[3, 2]), 400, "it is INT16 [2,3]"),
        (infer(server, **named, data=[1]), 400, "both data and a file"),
        (infer(server, {"name": "mask", **named}, **named), 400, "only input may"),
        (infer(server, datatype="FP32", shape=[], parameters={"member": "x"}), 400, "no file"),
        (infer(server, parameters={"file": "data/b.npz"}), 404, "no such regular file"),
        (infer(server, parameters={"file": "data/empty.npy"}), 409, "the file is empty"),
    ]:
        assert (reply.status, words in reply.json["error"]) == (status, True), reply.json
    wait_until_idle(server)


def test_an_inference_input_names_a_file_over_grpc_and_has_no_raw_contents(serve, folder):
    server, _ = serve()
    np.save(folder / "x", np.int16([[1, 5, 2], [4, 3, 9]]))

    def infer_by_grpc(name):
        return call_grpc(
            server,
            "ModelInfer",
            model_name="adaptive_max_pool1d",
            parameters={"output_size": {"int64_param": 1}},
            inputs=[
                {"name": "input", "parameters": {"file": {"string_param": name}}},
                {"name": "mask", "datatype": "BOOL", "shape": [3]},
            ],
            raw_input_contents=[bytes([1, 1, 0])],
        )

    assert infer_by_grpc("data/x.npy").raw_output_contents == [np.int16([5, 4]).tobytes()]
    with fails_with("NOT_FOUND", "data/y.npy"):
        infer_by_grpc("data/y.npy")
