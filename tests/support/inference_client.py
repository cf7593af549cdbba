"""Speaks the Open Inference Protocol by plain HTTP and generated messages, with no retries."""

import functools
import http.client
import json
import socket
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from google.protobuf import descriptor_pb2, message_factory

from tests.support.plain_client import open_channel
from tests.support.processes import run
from tests.support.server_process import PATIENCE_SECONDS, ROOT

WITH_HTTP = ("--http-listen", "127.0.0.1:0")
MAX_1D = "/v2/models/adaptive_max_pool1d/infer"
JSON_LENGTH = "Inference-Header-Content-Length"


def datatype(dtype):
    return dtype.name.upper().replace("BFLOAT", "BF").replace("FLOAT", "FP")


def describe(name, x):
    return {"name": name, "datatype": datatype(x.dtype), "shape": list(x.shape)}


def json_body(x, **parameters):
    inputs = [describe("input", x) | {"data": x.tolist()}]
    return json.dumps({"inputs": inputs, "parameters": parameters}).encode()


def binary_body(x, spans=None, **parameters):
    """Gives the body and its headers. The reply is to be binary too."""
    inputs = [describe("input", x) | {"parameters": {"binary_data_size": x.nbytes}}]
    if spans is not None:
        inputs.append(describe("spans", spans) | {"data": spans.tolist()})
    text = json.dumps({"inputs": inputs, "parameters": parameters | {"binary_data_output": True}})
    return text.encode() + x.tobytes(), {JSON_LENGTH: len(text)}


TINY = json_body(np.float32([1, 5, 2, 4, 3]), output_size=3)


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    json: dict
    binary: bytes


def read_reply(response):
    body = response.read()
    length = int(response.headers.get(JSON_LENGTH, len(body)))
    return Reply(response.status, response.headers, json.loads(body[:length]), body[length:])


def fetch(server, path, body=None, headers=None, tls=None):
    """One request, over a connection of its own: a POST if it has a body."""
    connection = (
        http.client.HTTPSConnection(server.http_address, timeout=PATIENCE_SECONDS, context=tls)
        if tls
        else http.client.HTTPConnection(server.http_address, timeout=PATIENCE_SECONDS)
    )
    try:
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        return read_reply(connection.getresponse())
    finally:
        connection.close()


def infer_tiny(server, tls=None):
    assert fetch(server, MAX_1D, TINY, tls=tls).json["outputs"][0]["data"] == [5, 5, 4]


class RawConnection:
    """For the requests that a library would not send, or not in those pieces."""

    def __init__(self, server, data=b""):
        host, _, port = server.http_address.rpartition(":")
        self.socket = socket.create_connection((host, int(port)), PATIENCE_SECONDS)
        self.socket.sendall(data)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def reply(self):
        response = http.client.HTTPResponse(self.socket)
        response.begin()
        return read_reply(response)


def post_head(length, headers=None, path=MAX_1D):
    headers = {"Host": "localhost", "Content-Length": length, **(headers or {})}
    lines = [f"{name}: {value}" for name, value in headers.items() if value is not None]
    return "\r\n".join([f"POST {path} HTTP/1.1", *lines, "", ""]).encode()


@functools.cache
def messages():
    """The schema's classes, by name. No package has them, since they would clash with Triton's."""
    with tempfile.TemporaryDirectory() as folder:
        compiled = Path(folder, "schema")
        run("protoc", "-I", ROOT / "proto", "-o", compiled, "inference/inference.proto")
        files = descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file
    classes = message_factory.GetMessages(files)
    return {name.removeprefix("inference."): made for name, made in classes.items()}


def grpc_method(channel, name):
    return channel.unary_unary(
        f"/inference.GRPCInferenceService/{name}",
        messages()[f"{name}Request"].SerializeToString,
        messages()[f"{name}Response"].FromString,
    )


def call_grpc(server, method, **fields):
    with open_channel(server.address) as channel:
        request = messages()[f"{method}Request"](**fields)
        return grpc_method(channel, method)(request, timeout=PATIENCE_SECONDS)
