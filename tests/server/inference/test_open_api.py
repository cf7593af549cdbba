"""The HTTP front end describes itself, and the description is true."""

import json

import pytest
from openapi_schema_validator import OAS30Validator
from openapi_spec_validator import validate

from adaptpool.v1 import pooling_pb2 as pb
from tests.support.inference_client import fetch


@pytest.fixture(scope="module")
def api(server):
    return fetch(server, "/v2/openapi.json").json


def conforms(api, value, content):
    schema = content["content"]["application/json"]["schema"]
    return OAS30Validator(schema | {"components": api["components"]}).is_valid(value)


def test_the_description_is_valid(api):
    validate(api)


def test_each_field_of_a_spec_is_a_parameter_or_an_input(api):
    schemas = api["components"]["schemas"]
    parameters = schemas["Parameters"]["properties"]
    described = {*parameters, *schemas["Input"]["properties"]["name"]["enum"]}
    assert set(pb.Spec.DESCRIPTOR.fields_by_name) - described == {
        "reduction",
        "ignore_int64",
        "ignore_uint64",
    }
    assert all(parameter["description"] for parameter in parameters.values())


def test_each_path_answers_as_described(server, api):
    model = api["components"]["parameters"]["model"]["example"]
    for path, methods in api["paths"].items():
        ((method, operation),) = methods.items()
        request = operation.get("requestBody")
        example = request["content"]["application/json"]["example"] if request else {}
        assert not request or conforms(api, example, request)
        body = json.dumps(example) if method == "post" else None
        reply = fetch(server, path.format(model=model), body)
        assert reply.status == 200, reply.json
        assert conforms(api, reply.json, operation["responses"]["200"])
    assert conforms(api, fetch(server, "/v3").json, api["components"]["responses"]["Failure"])


@pytest.mark.parametrize(
    ("parameters", "is_right"),
    [
        ({"output_size": "none", "ignore": "NaN", "windows": "area", "axis": -1}, True),
        ({"kernel": 2, "ceil_mode": True, "ignore": 0.5, "output_dtype": "float16"}, True),
        ({"output_size": 1, "windows": "exact"}, False),
        ({"output_size": 1, "output_dtype": "FP16"}, False),
        ({"output_size": 1.5}, False),
        ({"output_size": 1, "return_counts": 7}, False),
    ],
)
def test_the_schema_and_the_server_agree_on_parameters(server, api, parameters, is_right):
    described = api["paths"]["/v2/models/{model}/infer"]["post"]["requestBody"]
    request = described["content"]["application/json"]["example"] | {"parameters": parameters}
    model = "avg_pool1d" if "kernel" in parameters else "adaptive_avg_pool1d"
    assert conforms(api, request, described) == is_right
    reply = fetch(server, f"/v2/models/{model}/infer", json.dumps(request))
    assert reply.status == (200 if is_right else 400)


@pytest.mark.parametrize("body", [None, b"", b'{"ready": true}'])
def test_the_index_lists_every_model(server, api, body):
    index = fetch(server, "/v2/repository/index", body).json
    assert {"name": "adaptive_median_pool3d", "version": "1", "state": "READY"} in index
    names = [model["name"] for model in index]
    assert len(set(names)) == 6 * 3 * 2
    assert names == api["components"]["parameters"]["model"]["schema"]["enum"]
