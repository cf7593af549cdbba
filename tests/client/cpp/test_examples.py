"""The sample programs, and the examples of clients.md and api.md, against a real server."""

import re
import subprocess
import textwrap

import numpy as np

from tests.support.manuals import blocks
from tests.support.processes import free_port, run
from tests.support.server_process import BUILD_DIR, ROOT

SOURCES = ROOT / "client/cpp/examples"
PROGRAMS = BUILD_DIR / "examples"


def test_a_program_that_links_only_the_client_holds_no_simd_kernel(server_bin):
    def kernels(program):
        # Highway puts each instruction set's code in a namespace such as N_AVX2.
        return re.findall(r"\b(?:hwy|N_[A-Z0-9_]+)::\w+", run("nm", "--demangle", program))

    assert kernels(server_bin)
    assert kernels(PROGRAMS / "batch_client") == kernels(PROGRAMS / "manual") == []


def test_the_batch_client_prints_outputs_and_indices(server):
    assert run(PROGRAMS / "batch_client", server.address).splitlines() == [
        "signal 0",
        "  output [1,4]: 5 5 4 4",
        "  indices [1,4]: 1 1 3 3",
        "signal 1",
        "  output [1,4]: 0 0 1 0",
        "  indices [1,4]: 0 1 4 5",
        "signal 2",
        "  output [1,4]: 9 7 5 3",
        "  indices [1,4]: 0 2 4 6",
    ]


def test_the_batch_client_is_short_enough_to_copy():
    assert len((SOURCES / "batch_client.cc").read_text().splitlines()) < 80


def test_the_batch_client_names_a_server_that_is_not_there():
    address = f"127.0.0.1:{free_port()}"
    done = subprocess.run([PROGRAMS / "batch_client", address], capture_output=True, text=True)
    assert done.returncode == 1
    assert re.fullmatch(f"cannot connect to {address}: .*\n", done.stderr)


def test_the_manuals_examples_print_what_it_says(server, tmp_path):
    source = (SOURCES / "manual.cc").read_text()
    for example in blocks("clients.md#C++", "cpp"):
        assert textwrap.indent(example, "  ") in source

    samples = np.zeros(5_000_000, "<i2")
    samples[4_000_000] = 1
    samples.tofile(tmp_path / "recording")
    printed = run(PROGRAMS / "manual", server.address, tmp_path / "recording")
    rest = "100 features, from 17.5\nloudest at 4000000\nCANCELLED: the call was cancelled\n"
    assert printed == "".join(blocks("clients.md#C++", "text")) + rest


def test_the_api_pages_calls_get_the_replies_it_shows(follow, server, require_tool):
    require_tool("grpcurl")
    follow("api.md#By hand", server=server)
