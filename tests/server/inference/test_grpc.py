"""inference.GRPCInferenceService, through generated messages."""

import numpy as np
import pytest

from tests.server.refusals import fails_with
from tests.server.sample_requests import whole_spans
from tests.support.inference_client import call_grpc, describe, messages
from tests.support.observe import WITH_METRICS, wait_for_metric, wait_until, wait_until_idle
from tests.support.plain_client import open_channel

X = np.float32([1, 5, 2, 4, 3])


def infer(server, inputs, size=3, model="adaptive_max_pool1d", **fields):
    fields.setdefault("parameters", {"output_size": {"int64_param": size}})
    return call_grpc(server, "ModelInfer", model_name=model, inputs=inputs, **fields)


def test_health_and_metadata(server):
    assert call_grpc(server, "ServerLive").live
    assert call_grpc(server, "ServerReady").ready
    assert call_grpc(server, "ModelReady", name="avg_pool2d", version="1").ready
    assert not call_grpc(server, "ModelReady", name="avg_pool2d", version="2").ready
    assert call_grpc(server, "ServerMetadata").name == "adaptpool"
    model = call_grpc(server, "ModelMetadata", name="avg_pool1d")
    assert {y.name: y.shape for y in model.outputs} == {"output": [-1] * 3, "counts": [-1] * 3}
    with fails_with("NOT_FOUND", "no model 'resnet'"):
        call_grpc(server, "ModelMetadata", name="resnet")


@pytest.mark.parametrize(("dtype", "fill"), [("int64", 2 - 2**63), ("uint64", 2**64 - 2)])
def test_ignore_is_an_exact_integer_and_counts_are_an_output(server, dtype, fill):
    x = np.array([fill, fill - 1, fill + 1], dtype)
    reply = infer(
        server,
        [describe("input", x)],
        raw_input_contents=[x.tobytes()],
        parameters={"output_size": {"double_param": 3}, "ignore": {f"{dtype}_param": fill}},
        outputs=[{"name": "counts"}],
    )
    assert reply.raw_output_contents == [np.int64([0, 1, 1]).tobytes()]


def test_raw_inputs_that_span_many_buffers(server):
    random = np.random.default_rng(0)
    x, mask = random.random((100, 10_000), np.float32), random.random((100, 10_000)) < 0.5
    reply = infer(
        server,
        [describe("mask", mask), describe("input", x)],
        size=5000,
        raw_input_contents=[mask.tobytes(), x.tobytes()],
        id="mine",
    )
    assert (reply.id, reply.model_name, reply.model_version) == ("mine", "adaptive_max_pool1d", "1")
    assert [(y.name, y.datatype, y.shape) for y in reply.outputs] == [
        ("output", "FP32", [100, 5000])
    ]
    assert reply.raw_output_contents == [(x * mask).reshape(100, 5000, 2).max(-1).tobytes()]


@pytest.mark.parametrize(
    ("field", "dtypes"),
    [
        ("bool", ["bool"]),
        ("int", ["int8", "int16", "int32"]),
        ("int64", ["int64"]),
        ("uint", ["uint8", "uint16", "uint32"]),
        ("uint64", ["uint64"]),
        ("fp32", ["float32"]),
        ("fp64", ["float64"]),
    ],
)
def test_typed_contents(server, field, dtypes):
    for dtype in map(np.dtype, dtypes):
        x = np.array([0, np.iinfo(dtype).max if dtype.kind in "iu" else 1, 0, 0], dtype)
        tensor = describe("input", x) | {"contents": {f"{field}_contents": x.tolist()}}
        reply = infer(server, [tensor], size=2, outputs=[{"name": "indices"}, {"name": "output"}])
        assert reply.raw_output_contents == [np.int64([1, 2]).tobytes(), x[1:3].tobytes()]


@pytest.mark.parametrize(
    ("tensor", "fields", "words"),
    [
        ({}, {}, "has 0 elements"),
        ({}, {"raw_input_contents": [b"abc"]}, "3 bytes"),
        ({}, {"raw_input_contents": [b"", b""]}, "has 2 entries"),
        ({"contents": {"fp32_contents": X}}, {"raw_input_contents": [b""]}, "use one of them"),
        ({"contents": {"fp64_contents": X}}, {}, "belong in fp32_contents"),
        ({"datatype": "FP16"}, {}, "belong in raw_input_contents"),
        ({"datatype": "INT8", "contents": {"int_contents": [300] * 5}}, {}, "'300'"),
        ({"name": "x"}, {}, "no input 'x'"),
        ({"shape": [-5]}, {}, "input.shape"),
        ({"parameters": {"shared_memory_region": {"string_param": "a"}}}, {}, "does not support"),
        ({}, {"model": "adaptive_avg_pool1d", "outputs": [{"name": "indices"}]}, "no output"),
        ({}, {"outputs": [{"name": "output"}] * 2}, "twice"),
    ],
)
def test_a_bad_request_says_why(server, tensor, fields, words):
    with fails_with("INVALID_ARGUMENT", words):
        infer(server, [describe("input", X) | tensor], **fields)


def test_the_timeout_stops_a_job_which_is_counted_and_logged(start_server):
    server = start_server(*WITH_METRICS, "--max-work", 10**15)
    x = np.zeros(4_000_000, np.float32)
    spans = whole_spans(x, 500_000)
    with fails_with("DEADLINE_EXCEEDED", "timeout"):
        infer(
            server,
            [describe("input", x), describe("spans", spans)],
            model="avg_pool1d",
            parameters={"timeout": {"int64_param": 200_000}},
            raw_input_contents=[x.tobytes(), spans.tobytes()],
            id="slow",
        )
    wait_until_idle(server)
    wait_for_metric(
        server, 'adaptpool_calls_total{code="DEADLINE_EXCEEDED",method="ModelInfer"}', 1
    )
    wait_until(lambda: 'method="ModelInfer" code="DEADLINE_EXCEEDED" name="slow"' in server.log())


def test_a_reply_that_is_still_unread_at_the_timeout_loses_its_share_of_the_budget(start_server):
    server = start_server(*WITH_METRICS, "--stall-timeout", "2s")
    sizes = {"output_size": 4_000_000, "timeout": 1_000_000}
    request = messages()["ModelInferRequest"](
        model_name="adaptive_max_pool1d",
        parameters={name: {"int64_param": value} for name, value in sizes.items()},
        inputs=[describe("input", X)],
        raw_input_contents=[X.tobytes()],
    )
    # As a stream, and with a fixed window, the client's gRPC takes nothing until it is asked to.
    with open_channel(server.address, **{"http2.bdp_probe": 0}) as channel:
        call = channel.stream_stream("/inference.GRPCInferenceService/ModelInfer")
        unread = call(iter([request.SerializeToString()]))
        wait_until(lambda: "call failed" in server.log())
        wait_until_idle(server)
        unread.cancel()
