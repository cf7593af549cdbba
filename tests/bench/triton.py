"""Calls with tensors, beside a real Triton whose Python model runs PyTorch.

One `tritonclient` calls both servers, on loopback. Run it as `./run bench triton`.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import tritonclient.grpc
import tritonclient.http

from tests.bench import timing
from tests.bench.results import against_fastest, report
from tests.support.observe import wait_until
from tests.support.processes import free_port
from tests.support.server_process import ServerProcess

MODEL = "adaptive_avg_pool2d"
CONFIG = """
backend: "python"
input {name: "input", data_type: TYPE_FP32, dims: [-1, -1, -1, -1]}
output {name: "output", data_type: TYPE_FP32, dims: [-1, -1, -1, -1]}
instance_group {kind: KIND_CPU}
"""
JOBS = [((1, 512, 14, 14), 7), ((32, 2048, 7, 7), 1), ((8, 512, 28, 28), 7), ((1, 2048, 60, 60), 6)]
PROTOCOLS = {"gRPC": tritonclient.grpc, "HTTP": tritonclient.http}


@contextlib.contextmanager
def triton_server(folder):
    """Gives its address for each protocol."""
    packages = Path(sysconfig.get_path("purelib"))
    carried = packages / "pytriton/tritonserver"
    model = folder / "models" / MODEL
    (model / "1").mkdir(parents=True)
    (model / "config.pbtxt").write_text(CONFIG)
    shutil.copy(Path(__file__).with_name("triton_model.py"), model / "1/model.py")
    stubs = carried / "python_backend_stubs" / sysconfig.get_python_version()
    backend = shutil.copytree(carried / "backends/python", folder / "backends/python")
    shutil.copy(stubs / "triton_python_backend_stub", backend)
    libraries = f"{sys.prefix}/lib:{packages}/nvidia_pytriton.libs"
    ports = {protocol: free_port() for protocol in PROTOCOLS}
    command = [carried / "bin/tritonserver", f"--model-repository={model.parent}"]
    command += [f"--backend-directory={backend.parent}", "--allow-metrics=false", "--log-info=0"]
    for protocol, port in ports.items():
        command += [f"--{protocol.lower()}-address=127.0.0.1", f"--{protocol.lower()}-port={port}"]
    env = os.environ | {"LD_LIBRARY_PATH": libraries, "PYTHONHOME": sys.prefix}
    addresses = {protocol: f"127.0.0.1:{port}" for protocol, port in ports.items()}

    def is_ready():
        assert process.poll() is None, "Triton did not start"
        with contextlib.suppress(ConnectionError):
            return tritonclient.http.InferenceServerClient(addresses["HTTP"]).is_model_ready(MODEL)

    with subprocess.Popen(command, env=env, stdout=sys.stderr) as process:
        try:
            wait_until(is_ready)
            yield addresses
        finally:
            process.terminate()  # So that it ends its model's process, and frees its shared memory.


def infer(client, tensor, size):
    return client.infer(MODEL, [tensor], parameters={"output_size": size}).as_numpy("output")


def measure(protocol, addresses):
    api = PROTOCOLS[protocol]
    clients = {name: api.InferenceServerClient(address) for name, address in addresses.items()}
    for shape, size in JOBS:
        x = np.random.default_rng(0).random(shape, np.float32)
        tensor = api.InferInput("input", shape, "FP32").set_data_from_numpy(x)
        calls = {name: partial(infer, client, tensor, size) for name, client in clients.items()}
        np.testing.assert_allclose(*(call() for call in calls.values()), rtol=1e-5)
        job = f"avg({size}) of float32 [{','.join(map(str, shape))}]"
        yield against_fastest(job, protocol, timing.measure(calls))


def main():
    rows = []
    with (
        tempfile.TemporaryDirectory() as folder,
        triton_server(Path(folder)) as triton,
        ServerProcess("--http-listen", "127.0.0.1:0") as server,
    ):
        for protocol, ours in {"gRPC": server.address, "HTTP": server.http_address}.items():
            rows += measure(protocol, {"adaptpool": ours, "Triton": triton[protocol]})
    report("triton", rows)


if __name__ == "__main__":
    main()
