"""A server on a Unix socket, from Python, C++ and Go, against PyTorch in process.

The C++ and Go clients run in programs that take `TARGET DTYPE SHAPE max|avg SIZE first|last
yes|no`. Each reads the input's bytes, and writes the output's for each of `KINDS`. Then it answers
each line `KIND N` with an empty one, once it has made N calls.
"""

import argparse
import contextlib
import functools
import subprocess
import tempfile

# First, since it sets how PyTorch's idle threads behave before PyTorch is loaded.
from tests.bench.engine import measure

# isort: split
import numpy as np
import torch

import adaptpool
from tests.bench.engine_peers import pytorch
from tests.bench.results import Timing, report
from tests.bench.torch_pooling import to_torch, torch_pool
from tests.bench.workloads import load_workloads
from tests.support.observe import WITH_METRICS, scrape
from tests.support.processes import run
from tests.support.server_process import BUILD_DIR, ROOT, ServerProcess

KINDS = ("empty", "ordinary")
PROGRAMS = {"C++": [BUILD_DIR / "bench/wire_calls", "shared"], "Go": [BUILD_DIR / "bench/go_calls"]}
LANGUAGES = ("Python", *PROGRAMS)
# A program pools at least this much for each line, so that the pipe's time hardly counts.
BYTES_PER_LINE = 32 << 20


def python_calls(client, work, array):
    """The call for each kind of input, and their output, checked against PyTorch's in float64."""
    shared = client.empty(array.shape, array.dtype)
    shared[...] = array
    method = getattr(client, f"adaptive_{work.op}_pool{len(work.size)}d")
    calls = [
        functools.partial(method, x, work.size, work.indices, channels_last=work.channels_last)
        for x in (shared, array)
    ]
    options = {"indices": work.indices, "channels_last": work.channels_last}
    exact = torch_pool(to_torch(array).double(), work.op, work.size, **options)
    for call in calls:
        results = call() if work.indices else [call()]
        np.testing.assert_allclose(results[0].astype(float), exact[0], rtol=2**-7)
        np.testing.assert_array_equal(results[1:], exact[1:])
    return calls, results[0]


@contextlib.contextmanager
def program_calls(command, target, work, array, output, count):
    """For each kind of input, a function that has a program make `count` calls."""
    shape, size = (",".join(map(str, lengths)) for lengths in (work.shape, work.output_size))
    layout, indices = "last" if work.channels_last else "first", "yes" if work.indices else "no"
    job = [target, work.dtype, shape, work.op, size, layout, indices]
    with subprocess.Popen(command + job, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:

        def send(message):
            program.stdin.write(message)
            program.stdin.flush()

        def call(kind):
            send(f"{kind} {count}\n".encode())
            assert program.stdout.readline(), f"{command[0]} has failed"

        send(array.tobytes())
        for _ in KINDS:
            assert program.stdout.read(output.nbytes) == output.tobytes(), command[0]
        yield [functools.partial(call, kind) for kind in KINDS]


def time_job(client, work, languages):
    """Seconds for one call, by contender."""
    array = work.random_input()
    count = max(1, BYTES_PER_LINE // array.nbytes)
    in_python, output = python_calls(client, work, array)
    calls = {"PyTorch": pytorch(work, to_torch(array).clone())}
    with contextlib.ExitStack() as programs:
        for language in languages:
            pair = in_python
            if command := PROGRAMS.get(language):
                started = program_calls(command, client.target, work, array, output, count)
                pair = programs.enter_context(started)
            calls.update(zip((f"{language}, {kind}" for kind in KINDS), pair, strict=True))
        with torch.inference_mode():
            seconds = measure(calls)
    return {
        name: time / (count if name.startswith(tuple(PROGRAMS)) else 1)
        for name, time in seconds.items()
    }


def main():
    workloads = {work.name: work for work in load_workloads()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", nargs="+", choices=workloads, default=list(workloads))
    parser.add_argument("--language", nargs="+", choices=LANGUAGES, default=LANGUAGES)
    options = parser.parse_args()
    if "Go" in options.language:
        run("go", "build", "-o", *PROGRAMS["Go"], "./bench", cwd=ROOT / "tests/client/go")

    timings = {kind: [] for kind in KINDS}
    with (
        tempfile.TemporaryDirectory() as folder,
        ServerProcess("--listen", f"unix:{folder}/pool.sock", *WITH_METRICS) as server,
        adaptpool.Client(server.address) as client,
    ):
        torch.set_num_threads(client.get_info().limits.threads)
        for name in options.job:
            seconds = time_job(client, workloads[name], options.language)
            peer = seconds.pop("PyTorch")
            for contender, own in seconds.items():
                language, kind = contender.split(", ")
                timings[kind].append(Timing(name, language, own, "PyTorch", peer))
        by_grpc = [s for s, calls in scrape(server).items() if calls and 'method="Pool' in s]
        assert not by_grpc, f"some calls went over the socket: {by_grpc}"
    for kind, own in timings.items():
        report(f"shared_{kind}", own)


if __name__ == "__main__":
    main()
