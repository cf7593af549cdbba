import asyncio
import dataclasses
import json

import numpy as np
import pytest

import adaptpool
from tests.conformance import cases
from tests.support.shared_memory import shared_calls


@pytest.fixture(params=["blocking", "asyncio"])
def call(request, server):
    """call(method, ...) gives what a client of either kind returns, or the error it raises."""

    async def call_async(method, *args, **kwargs):
        async with adaptpool.AsyncClient(server.address) as client:
            return await getattr(client, method)(*args, **kwargs)

    def call_either(method, *args, **kwargs):
        try:
            if request.param == "asyncio":
                return asyncio.run(call_async(method, *args, **kwargs))
            with adaptpool.Client(server.address) as client:
                return getattr(client, method)(*args, **kwargs)
        except adaptpool.Error as error:
            return error

    return call_either


def number_of(value):
    if not isinstance(value, str):
        return value
    return np.nan if value == "nan" else int(value)


def spec_of(fields):
    readers = {"mask": cases.array, "weights": cases.array, "ignore": number_of}
    read = {name: reader(fields[name]) for name, reader in readers.items() if name in fields}
    return adaptpool.Spec(**fields | read)


def request_of(case):
    specs = list(map(spec_of, case["specs"]))
    return adaptpool.Request(cases.array(case["input"]), specs, case["name"])


def assert_error(outcome, expected):
    assert outcome.code.name == expected["code"]
    assert expected["mentions"] in str(outcome)
    assert isinstance(outcome, ValueError) == (expected["code"] == "INVALID_ARGUMENT")


def assert_outcome(outcome, case):
    if "error" in case:
        assert_error(outcome, case["error"])
        return
    assert isinstance(outcome, list), outcome
    for result, expected in zip(outcome, case["results"], strict=True):
        arrays = {name: y for name, y in vars(result).items() if y is not None}
        assert arrays.keys() == expected.keys()
        for name, y in arrays.items():
            cases.assert_matches(y, expected[name], name == "output" and case.get("tolerance"))
            assert y.flags.writeable


@pytest.mark.parametrize("case", cases.POOL, ids=lambda case: case["name"])
def test_pool(call, case):
    request = request_of(case)
    assert_outcome(call("pool", request.input, request.specs, name=request.name), case)


def test_each_item_of_a_batch_has_its_own_outcome(call):
    outcomes = call("pool_batch", map(request_of, cases.POOL))
    for outcome, case in zip(outcomes, cases.POOL, strict=True):
        assert_outcome(outcome, case)


@pytest.mark.parametrize("case", cases.EXPLAIN, ids=lambda case: case["name"])
def test_explain(call, case):
    outcome = call("explain", case["input_size"], case["output_size"])
    if "error" in case:
        assert_error(outcome, case["error"])
        return
    for axis, expected in zip(outcome, case["axes"], strict=True):
        assert json.loads(json.dumps(dataclasses.asdict(axis))).items() >= expected.items()


def outcome_of(function, *args):
    try:
        return function(*args)
    except adaptpool.Error as error:
        return error


def exactly(outcome):
    if isinstance(outcome, adaptpool.Error):
        return type(outcome), outcome.code, str(outcome)
    arrays = [y for result in outcome for y in vars(result).values() if y is not None]
    return [(y.dtype, y.shape, y.tobytes()) for y in arrays]


# The others fail on a limit, and only a server has those.
UNLIMITED = [c for c in cases.POOL if c.get("error", {}).get("code") != "RESOURCE_EXHAUSTED"]


@pytest.mark.parametrize("case", UNLIMITED, ids=lambda case: case["name"])
def test_pooling_in_process_gives_the_servers_very_bytes(client, case):
    request = request_of(case)
    outcome = outcome_of(adaptpool.pool, request.input, request.specs)
    assert_outcome(outcome, case)
    assert exactly(outcome) == exactly(outcome_of(client.pool, request.input, request.specs))


@pytest.mark.parametrize("allocate", ["empty", "ordinary"])
@pytest.mark.parametrize("case", cases.POOL, ids=lambda case: case["name"])
def test_shared_memory_gives_the_sockets_very_bytes(client, local_server, case, allocate):
    request, before = request_of(case), shared_calls(local_server)
    with adaptpool.Client(local_server.address) as local:
        x = (local if allocate == "empty" else np).empty(request.input.shape, request.input.dtype)
        x[...] = request.input
        outcome = outcome_of(local.pool, x, request.specs)
    assert exactly(outcome) == exactly(outcome_of(client.pool, request.input, request.specs))
    assert shared_calls(local_server) == before + ("error" not in case)


@pytest.mark.parametrize("case", cases.EXPLAIN, ids=lambda case: case["name"])
def test_explaining_in_process_gives_the_servers_answer(client, case):
    sizes = case["input_size"], case["output_size"]
    ours, servers = (outcome_of(where.explain, *sizes) for where in (adaptpool, client))
    assert repr(ours) == repr(servers)
