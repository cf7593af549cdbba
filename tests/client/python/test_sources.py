"""A server's files in place of tensors, and metadata."""

import asyncio
import copy
import pickle
from multiprocessing.reduction import ForkingPickler
from pathlib import PurePosixPath

import dask.array as da
import numpy as np
import pytest

import adaptpool
from adaptpool import File, Request, Spec
from tests.client.sources import CALL_TRACE, CLIENT_TRACE, X, assert_logs_both_traces, source_flags
from tests.support.server_process import ServerProcess

HALVES = Spec("max", 2)


@pytest.fixture(scope="module")
def server(server_bin, tmp_path_factory):
    with ServerProcess(*source_flags(tmp_path_factory.mktemp("source"))) as process:
        yield process


@pytest.mark.parametrize("file", [File(PurePosixPath("data/x.npy")), File("data/two.npz", "x")])
def test_a_file_stands_for_a_tensor(client, file):
    assert client.get_info().sources == ["data"]
    y = client.adaptive_max_pool1d(file, 2)
    assert (y.dtype, y.tolist()) == (X.dtype, X[[1, 4]].tolist())
    assert client.segment_pool(file, "sum", offsets=[0, 4, 6]).tolist() == [11, 13]
    assert [y.tolist() for y in client.pyramid(file, "median", [3], 2)] == [[2, 4], [2]]
    levels = client.pyramid(file, "avg", [4], 2, output_dtype=X.dtype)
    assert [y.tolist() for y in levels] == [[3, 6], [4]]


def test_an_async_client_names_a_file(server):
    async def pool():
        async with adaptpool.AsyncClient(server.address) as client:
            return await client.max_pool1d(File("data/x.npy"), 3, metadata={"a-bin": b"\0"})

    assert asyncio.run(pool()).tolist() == [5, 9]


def test_a_file_goes_by_name_beside_shared_memory_and_its_large_output_is_streamed(
    start_server, tmp_path
):
    flags = "--listen", f"unix:{tmp_path}/s", "--max-message-size", "16KiB"
    with adaptpool.Client(start_server(*source_flags(tmp_path), *flags).address) as client:
        y = client.adaptive_max_pool1d(File("data/x.npy"), 60_000)
    np.testing.assert_array_equal(y, X.repeat(10_000))


@pytest.mark.parametrize(
    ("file", "error"),
    [
        (File("data/absent.npy"), FileNotFoundError),
        (File("elsewhere/x.npy"), adaptpool.NotFoundError),
        (File("data/cut.npy"), adaptpool.FailedPreconditionError),
        (File("data/two.npz"), adaptpool.Error),
        (File(7), adaptpool.InvalidArgumentError),
    ],
)
def test_a_bad_file_fails_alone(client, file, error):
    requests = [Request(input, HALVES) for input in (file, File("data/x.npy"), X)]
    failed, *done = client.pool_batch(iter(requests))
    assert [result.output.tolist() for (result,) in done] == [[5, 9], [5, 9]]
    assert isinstance(failed, error)
    assert isinstance(client.pool_batch(requests[:1])[0], error)


def test_what_needs_the_tensor_here_is_refused(client):
    file = File("data/x.npy")
    with pytest.raises(adaptpool.InvalidArgumentError, match="call to a server"):
        adaptpool.adaptive_max_pool1d(file, 1)
    with pytest.raises(adaptpool.InvalidArgumentError, match="lengths has 0 entries"):
        client.adaptive_max_pool1d(file, 1, lengths=[])
    with pytest.raises(adaptpool.InvalidArgumentError, match="output_dtype is not set"):
        client.pyramid(file, "avg", [2], 1)


def test_a_files_rank_must_be_that_of_the_factors(client):
    with pytest.raises(adaptpool.InvalidArgumentError, match="for each of its 2 axes"):
        client.pyramid(File("data/row.npy"), "max", [2], 1)


def test_a_calls_metadata_replaces_the_clients_which_copies_and_multiprocessing_keep(server):
    own = copy.deepcopy(adaptpool.Client(server.address, metadata={"Traceparent": CLIENT_TRACE}))
    client, large = pickle.loads(ForkingPickler.dumps(own)), np.zeros(5 << 20, np.uint8)
    client.adaptive_max_pool1d(large, 1, name="call's trace", metadata={"traceparent": CALL_TRACE})
    client.pool(X, HALVES, name="client's trace")
    assert_logs_both_traces(server)


def test_dasks_workers_get_the_metadata_but_their_logs_do_not(start_server, tmp_path):
    server = start_server(*source_flags(tmp_path))
    client = adaptpool.Client(server.address, metadata={"traceparent": CLIENT_TRACE})
    for name, own in ("client's trace", None), ("call's trace", {"traceparent": CALL_TRACE}):
        lazy = client.adaptive_max_pool1d(da.from_array(X), 2, name=name, metadata=own)
        assert CLIENT_TRACE not in repr(dict(lazy.dask))
        assert pickle.loads(pickle.dumps(lazy)).compute().tolist() == [5, 9]
    assert_logs_both_traces(server)


def test_a_saved_layer_holds_no_token(server):
    client = adaptpool.Client(server.address, metadata={"authorization": "secret"})
    saved = pickle.dumps(adaptpool.nn.AdaptiveMaxPool1d(2, client=client))
    assert b"secret" not in saved
    assert "secret" not in repr([client, client.pool, client.max_pool1d])
    assert pickle.loads(saved)(File("data/x.npy")).tolist() == [5, 9]


@pytest.mark.parametrize(
    "metadata",
    [
        {"a": "secret\n"},
        {"a": b"secret"},
        {"a-bin": "secret"},
        {"a: secret": ""},
        {"Grpc-Timeout": "secret"},
        ["secret"],
        7,
    ],
)
def test_wrong_metadata_is_refused_without_being_shown(client, metadata):
    with pytest.raises(adaptpool.InvalidArgumentError, match="metadata") as failure:
        client.get_info(metadata=metadata)
    assert "secret" not in str(failure.value)
