"""A server's source and two traces, for the tests of each client."""

import numpy as np

from tests.support.observe import wait_until

X = np.int16([1, 5, 2, 3, 9, 4])
CLIENT_TRACE, CALL_TRACE = (f"00-{digit * 32}-00000000000000a1-01" for digit in "12")


def source_flags(folder):
    """Fills a folder, and gives the flags of a server that has it as `data`, and logs each call."""
    np.save(folder / "x.npy", X)
    np.save(folder / "row.npy", X[None])
    np.savez(folder / "two.npz", other=-X, x=X)
    (folder / "cut.npy").write_bytes((folder / "x.npy").read_bytes()[:-1])
    return "--source", f"data={folder}", "--log-level", "debug"


def assert_logs_both_traces(server):
    """Of the jobs that are named after them. A call's line may come after its reply."""
    for name, trace in {"client's trace": CLIENT_TRACE, "call's trace": CALL_TRACE}.items():
        wait_until(lambda name=name: name in server.log())
        (line,) = (line for line in server.log().splitlines() if name in line)
        assert trace.split("-")[1] in line
