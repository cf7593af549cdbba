"""Triton's own client, unchanged, passes the conformance cases by gRPC and by HTTP."""

import sys

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.conformance import cases
from tests.support.manuals import blocks
from tests.support.processes import run
from tests.support.server_process import ServerProcess

HTTP_STATUS = {"INVALID_ARGUMENT": "400", "RESOURCE_EXHAUSTED": "413"}
# A request has one spec, and asks for indices by naming that output.
OTHER_WORDS = {
    "specs[0].": "",
    "specs[1].": "",
    "return_indices": "indices",
    "sum has no ": "",
    "mode has no ": "",
}


@pytest.fixture(scope="module")
def server(server_bin):
    with ServerProcess("--http-listen", "127.0.0.1:0", "--max-message-size", "128MiB") as process:
        yield process


class Triton:
    def __init__(self, way, server):
        self.way = way
        self.api = tritonclient.grpc if way == "grpc" else tritonclient.http
        self.client = self.api.InferenceServerClient(
            server.address if way == "grpc" else server.http_address
        )

    def pool(self, x, spec):
        """Gives the outputs by name."""
        spec = dict(spec)
        sizes = spec.get("output_size", spec.get("kernel", spec.get("spans")))
        kind = "adaptive_" if "output_size" in spec else ""
        model = f"{kind}{spec.pop('reduction')}_pool{len(sizes)}d"
        names = ["output", *(n for n in ("indices", "counts") if spec.pop(f"return_{n}", False))]
        arrays = {"input": x}
        for name in spec.keys() & {"mask", "weights"}:
            arrays[name] = cases.array(spec.pop(name))
        if "lengths" in spec:
            arrays["lengths"] = np.int64(spec.pop("lengths"))
        if "regions" in spec:
            arrays["regions"] = np.float64(spec.pop("regions")).reshape(-1, 5)
        for axis, spans in enumerate(spec.pop("spans", [])):
            name = f"spans_{axis}" if len(sizes) > 1 else "spans"
            arrays[name] = np.int64(spans).reshape(-1, 2)
        if spec.get("ignore") == "nan":
            spec["ignore"] = np.nan
        parameters = {
            name: ",".join(map(str, value)) if isinstance(value, list) else value
            for name, value in spec.items()
        }

        form = {"binary_data": False} if self.way == "json" else {}
        inputs = [
            self.api.InferInput(n, a.shape, np_to_triton_dtype(a.dtype)) for n, a in arrays.items()
        ]
        for tensor, array in zip(inputs, arrays.values(), strict=True):
            tensor.set_data_from_numpy(array, **form)
        outputs = [self.api.InferRequestedOutput(name, **form) for name in names]
        result = self.client.infer(model, inputs, outputs=outputs, parameters=parameters)
        return {name: result.as_numpy(name) for name in names}


@pytest.fixture
def triton(way, server):
    triton = Triton(way, server)
    yield triton
    triton.client.close()


def can_carry(way, case):
    """The client has no JSON for bfloat16, and the server limits JSON's elements."""
    fits_json = case["input"]["dtype"] != "bfloat16" and np.prod(case["input"]["shape"]) < 2**22
    return case["specs"] and (way != "json" or fits_json)


@pytest.mark.parametrize(
    ("way", "case"),
    [
        pytest.param(way, case, id=f"{way}-{case['name']}")
        for way in ("grpc", "binary", "json")
        for case in cases.POOL
        if can_carry(way, case)
    ],
)
def test_conformance(triton, way, case):
    x = cases.array(case["input"])
    if error := case.get("error"):
        with pytest.raises(InferenceServerException) as failure:
            triton.pool(x, case["specs"][-1])
        code = f"StatusCode.{error['code']}" if way == "grpc" else HTTP_STATUS[error["code"]]
        words = error["mentions"]
        for ours, theirs in OTHER_WORDS.items():
            words = words.replace(ours, theirs)
        assert failure.value.status() == code
        assert words in failure.value.message()
        return
    for spec, expected in zip(case["specs"], case["results"], strict=True):
        outputs = triton.pool(x, spec)
        assert outputs.keys() == expected.keys()
        cases.assert_matches(outputs["output"], expected["output"], case.get("tolerance"))
        for name in expected.keys() - {"output"}:
            cases.assert_matches(outputs[name], expected[name])


@pytest.mark.parametrize("way", ["grpc", "binary"])
def test_health_metadata_and_the_clients_own_parameters(triton, way):
    client, as_json = triton.client, {"as_json": True} if way == "grpc" else {}
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("max_pool2d", "1")
    assert not client.is_model_ready("resnet")
    assert client.get_server_metadata(**as_json)["name"] == "adaptpool"
    assert client.get_model_metadata("max_pool2d", **as_json)["inputs"][0]["name"] == "input"
    assert way == "grpc" or len(client.get_model_repository_index()) == 36

    x = triton.api.InferInput("input", [4], "UINT8").set_data_from_numpy(np.uint8([1, 2, 3, 4]))
    own = {"request_id": "a", "sequence_id": 5, "priority": 2, "timeout": 60_000_000}
    result = client.infer("sum_pool1d", [x], parameters={"kernel": 2}, **own)
    assert result.as_numpy("output").tolist() == [3, 7]


@pytest.mark.parametrize("module", ["http", "grpc"])
def test_the_manuals_example(server, module):
    (example,) = blocks("inference.md", "python")
    example = example.replace("tritonclient.http", f"tritonclient.{module}").replace(
        "127.0.0.1:8000", server.address if module == "grpc" else server.http_address
    )
    assert run(sys.executable, "-c", example) == "".join(blocks("inference.md", "text"))
