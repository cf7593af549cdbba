"""What the HTTP front end makes of a request's path and body."""

import json
import math

import numpy as np
import pytest

from tests.support.inference_client import (
    JSON_LENGTH,
    MAX_1D,
    TINY,
    binary_body,
    describe,
    fetch,
    json_body,
)

X = np.float32([[1, 5, 2, 4], [8, 3, 7, 6]])


def request(data="[1,2]", datatype="FP32", shape="[2]", parameters='"output_size":2', more=""):
    """With the data first, since JSON's members have no order."""
    tensor = f'{{"data":{data},"name":"input","datatype":"{datatype}","shape":{shape}}}'
    return f'{{"inputs":[{tensor}],"parameters":{{{parameters}}}{more}}}'.encode()


def data_of(reply):
    assert reply.status == 200, reply.json
    return reply.json["outputs"][0]["data"]


@pytest.mark.parametrize("page", ["../README.md#Call the service", "inference.md#With curl"])
def test_the_docs_curl_lines_print_what_they_show(follow, server, require_tool, page):
    require_tool("curl")
    follow(page, server=server)


def test_health_and_metadata(server):
    assert fetch(server, "/v2/health/live").json == {"live": True}
    assert fetch(server, "/v2/health/ready?probe=1").json == {"ready": True}
    assert fetch(server, "/v2/models/sum_pool3d/versions/1/ready").json["ready"]
    assert "binary_tensor_data" in fetch(server, "/v2/").json["extensions"]
    model = fetch(server, "/v2/models/adaptive_min_pool2d").json
    assert (model["name"], model["versions"]) == ("adaptive_min_pool2d", ["1"])
    assert model["inputs"] == [{"name": "input", "datatype": "FP32", "shape": [-1] * 4}]
    assert [output["name"] for output in model["outputs"]] == ["output", "indices", "counts"]


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/", None, 404, "/v2/models/"),
        ("/v2/models/mean_pool1d", None, 404, "for a mean, write avg"),
        ("/v2/models/max_pool4d/ready", None, 404, "no model 'max_pool4d'"),
        ("/v2/models/max_pool1d/versions/2/infer", TINY, 404, "no version '2'"),
        (MAX_1D, None, 405, "allows POST"),
        ("/v2", b"", 405, "allows GET"),
        ("/v2/models/max_pool1d/infer", TINY, 400, "needs the parameter kernel"),
    ],
)
def test_a_wrong_path_or_method(server, path, body, status, words):
    reply = fetch(server, path, body)
    assert reply.status == status
    assert words in reply.json["error"]


@pytest.mark.parametrize("size", ["1,2", "[1, 2]", "(1, 2)", [1, 2]])
@pytest.mark.parametrize("nested", [False, True])
def test_flat_and_nested_data_and_each_way_to_write_a_list(server, size, nested):
    tensor = describe("input", X) | {"data": (X if nested else X.ravel()).tolist()}
    body = json.dumps({"inputs": [tensor], "parameters": {"output_size": size}}, indent=2)
    assert data_of(fetch(server, "/v2/models/adaptive_max_pool2d/infer", body)) == [8, 7]


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"output_size": 1}, [36]),
        ({"output_size": "none,1"}, [12, 24]),
        ({"output_size": [None, 1]}, [12, 24]),
        ({"output_size": 1.0, "axis": -2.0, "min_count": 8.0, "timeout": 1e9}, [36]),
        ({"output_size": [2.0, 1.0], "ignore": 0.30000000000000004}, [12, 24]),
        ({"output_size": "2x1.0"}, [12, 24]),
        ({"output_size": 1, "ignore": 8, "priority": 3, "triton_x": True, "timeout": 0}, [28]),
        ({"output_size": 1, "channels_last": True}, [18, 18]),
    ],
)
def test_parameters(server, parameters, expected):
    x = X.reshape(2, 2, 2) if "channels_last" in parameters else X
    reply = fetch(server, "/v2/models/adaptive_sum_pool2d/infer", json_body(x, **parameters))
    assert data_of(reply) == expected


@pytest.mark.parametrize(
    ("datatype", "values"),
    [
        ("INT64", [-(2**63), 2**63 - 1]),
        ("UINT64", [0, 2**64 - 1]),
        ("INT8", [-128, 127]),
        ("FP16", [65504.0, -0.0]),
        ("FP32", [0.1, 1e-45]),
        ("FP64", [-2.2250738585072014e-308, 1e20]),
    ],
)
def test_numbers_come_back_as_they_went(server, datatype, values):
    assert repr(data_of(fetch(server, MAX_1D, request(json.dumps(values), datatype)))) == repr(
        values
    )


def test_nan_and_infinity_are_read_bare_or_quoted_and_written_quoted(server):
    quoted = ["NaN", "Infinity", "-Infinity"]
    for values in (quoted, [math.nan, math.inf, -math.inf]):
        body = request(json.dumps(values), shape="[3]", parameters='"output_size":3')
        assert data_of(fetch(server, MAX_1D, body)) == quoted
    body = json_body(np.float32([math.nan, 2]), output_size=1, ignore=math.nan)
    assert data_of(fetch(server, MAX_1D, body)) == [2]


@pytest.mark.parametrize("written", ["{}", '"{}"', "{}.0"])
@pytest.mark.parametrize(("datatype", "fill"), [("INT64", 2 - 2**63), ("UINT64", 2**64 - 2)])
def test_ignore_is_an_exact_integer(server, datatype, fill, written):
    parameters = f'"kernel":2,"stride":1,"ignore":{written.format(fill)}'
    body = request(str([fill - 1, fill, fill + 1]), datatype, "[3.0]", parameters)
    assert data_of(fetch(server, "/v2/models/max_pool1d/infer", body)) == [fill - 1, fill + 1]


@pytest.mark.parametrize("model", ["sum_pool2d", "adaptive_sum_pool2d"])
def test_spans_are_an_input_for_each_axis(server, model):
    def infer(**spans):
        arrays = {name: np.int32(rows) for name, rows in spans.items()} | {"input": X[..., None]}
        inputs = [describe(name, a) | {"data": a.tolist()} for name, a in arrays.items()]
        parameters = {"return_counts": True, "min_count": 3, "channels_last": True}
        body = json.dumps({"inputs": inputs, "parameters": parameters})
        return fetch(server, f"/v2/models/{model}/infer", body).json

    outputs = infer(spans_1=[[2, 4], [0, 1]], spans_0=[[0, 2]])["outputs"]
    assert {y["name"]: y["data"] for y in outputs} == {"output": [19, 0], "counts": [4, 2]}
    assert "spans for each of its 2 axes" in infer(spans_1=[[0, 1]])["error"]
    assert "spans_0, spans_1" in infer(spans=[[0, 1]])["error"]


def test_offsets_are_an_input_in_place_of_spans(server):
    def infer(model, parameters=(), **arrays):
        arrays = {name: np.int32(own) for name, own in arrays.items()} | {"input": X}
        inputs = [describe(name, a) | {"data": a.tolist()} for name, a in arrays.items()]
        body = json.dumps({"inputs": inputs, "parameters": dict(parameters)})
        return fetch(server, f"/v2/models/{model}/infer", body)

    assert data_of(infer("max_pool1d", offsets=[0, 2])) == X.max(0).tolist()
    assert data_of(infer("max_pool1d", {"axis": 1}, offsets=[0, 1, 1, 4])) == [1, 0, 5, 8, 0, 7]
    assert data_of(infer("sum_pool2d", offsets_0=[0, 2], offsets_1=[1, 2, 4])) == [8, 19]
    assert "offsets[2] is 1" in infer("max_pool1d", offsets=[0, 2, 1]).json["error"]
    assert "offsets[1] is 5" in infer("max_pool1d", offsets=[0, 5]).json["error"]
    assert "both given" in infer("sum_pool2d", spans_0=[[0, 2]], offsets_1=[0, 4]).json["error"]


def test_each_input_and_output_is_json_or_binary_by_its_own_choice(server):
    inputs = [
        describe("input", X) | {"parameters": {"binary_data_size": X.nbytes}},
        {"name": "mask", "datatype": "BOOL", "shape": [4], "data": [True, False, True, True]},
    ]
    outputs = [{"name": "indices"}, {"name": "output", "parameters": {"binary_data": True}}]
    name = 'a "data":[ \u00e9\n'
    text = json.dumps(
        {"id": name, "inputs": inputs, "outputs": outputs, "parameters": {"output_size": 1}}
    )
    reply = fetch(server, MAX_1D, text.encode() + X.tobytes(), {JSON_LENGTH: len(text)})
    assert (reply.json["id"], data_of(reply)) == (name, [3, 0])
    assert reply.json["outputs"][1]["parameters"] == {"binary_data_size": 8}
    assert reply.binary == np.float32([4, 8]).tobytes()


BAD_BODIES = [
    (b"", "not valid JSON"),
    (b"\xff{}", "not valid JSON"),
    (request()[:-1], f"not valid JSON at line 1, column {len(request())}: syntax error"),
    (b'{"inputs": [{"data": [1,\n 2,\n  NaN], oops}]}', "not valid JSON at line 3, column 9:"),
    (b'{"parameters": {"ignore": NaN "axis": 1}}', "not valid JSON at line 1, column 31:"),
    (request() + b"\0\0", "Inference-Header-Content-Length"),
    (b"[]", "must be an object"),
    (b"[" * 100_000, "nested more than 8"),
    (b'{"parameters":{"output_size":1}}', "no tensor named input"),
    (request(more=',"input":1'), "unknown member 'input'"),
    (request(more=',"outputs":[{"name":"y"}]'), "no output 'y'"),
    (request(more=',"outputs":[{"name":"output","parameters":{"classification":2}}]'), "classif"),
    (request(datatype="BYTES"), "datatype of input is 'BYTES'"),
    (request(shape="[-2]"), '"shape" to be a list of lengths'),
    (request(shape="[1000000000000]"), "has 2 elements"),
    (request("[" * 100_000 + "1,2" + "]" * 100_000), "nested as its shape"),
    (request("[[1,2,3],[4]]", shape="[2,2]"), "nested as its shape [2,2]"),
    (request("[1,]"), "flat list"),
    (request('[3,4],"data":[1,2]'), "no input's"),
    (request("null"), '"data" to be a list'),
    (request("[1,null]"), "element 1 of input is 'null'"),
    (request("[null,1]"), 'can hold; write NaN as "NaN"'),
    (request("[1,1e39]"), "FP32 can hold"),
    (request("[1,1.5]", "INT32"), "INT32 can hold"),
    (request("[1,-9223372036854775809]", "INT64"), "INT64 can hold"),
    (request(parameters='"output_size":2,"size":1'), "no parameter 'size'"),
    (request(parameters='"output_size":"2,2"'), "has 2 entries, but 1 axis is pooled"),
    (request(parameters='"output_size":1.5'), "must be whole numbers"),
    (request(parameters='"output_size":1,"reduction":"min"'), "no parameter 'reduction'"),
    (request(parameters='"output_size":1,"ignore":null'), 'ignore is null; write NaN as "NaN"'),
    (request(parameters='"output_size":1,"axis":null'), "axis is null"),
    (request(parameters='"output_size":null'), "output_size is null"),
    (request(parameters='"output_size":1,"axis":7'), "axis is 7"),
    (request(parameters='"output_size":1,"axis":0,"channels_last":true'), "give one"),
    (request(parameters='"output_size":1,"ignore":-9223372036854775809'), "64-bit integer holds"),
    (request(parameters='"output_size":1,"ignore":true'), "must be a number"),
]


@pytest.mark.parametrize(("body", "words"), BAD_BODIES, ids=[words for _, words in BAD_BODIES])
def test_a_bad_body_is_400_and_says_why(server, body, words):
    reply = fetch(server, MAX_1D, body)
    assert reply.status == 400
    assert words in reply.json["error"]
    assert "specs[0]" not in reply.json["error"]


def test_binary_data_must_be_as_long_as_the_json_says(server):
    body, headers = binary_body(X, output_size=1)
    for wrong_body, wrong_headers, words in [
        (body[:-1], headers, "31 bytes are left"),
        (body + b"x", headers, "no binary_data_size accounts for"),
        (body.replace(b"FP32", b"FP64"), headers, "32 bytes"),
        (body, {JSON_LENGTH: len(body) + 1}, "but the body has"),
        (body, {JSON_LENGTH: -1}, "but the body has"),
    ]:
        reply = fetch(server, MAX_1D, wrong_body, wrong_headers)
        assert reply.status == 400
        assert words in reply.json["error"]


def test_too_much_json_is_413(server):
    count = 2**22 + 1
    for body, words in [
        (request(f"[{'0,' * (count - 1)}0]", shape=f"[{count}]"), "as binary data"),
        (request(more=f',"id":"{"x" * 70_000}"'), "beside its tensors' data"),
        (request(more=f',"id":"{"x" * 5000}"'), "id has 5000 bytes"),
        (request(parameters='"output_size":1000000000000'), "--memory-budget"),
    ]:
        reply = fetch(server, MAX_1D, body)
        assert reply.status == 413
        assert words in reply.json["error"]
