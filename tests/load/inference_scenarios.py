"""Overload, faults and the drain, through each front end of the Open Inference Protocol."""

import contextlib
import http.client
import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np

from tests.load.scenarios import SIGNAL, assert_peak_within, repeat_on_threads
from tests.support import observe
from tests.support.inference_client import (
    MAX_1D,
    WITH_HTTP,
    binary_body,
    describe,
    json_body,
    messages,
    read_reply,
)
from tests.support.observe import WITH_METRICS, scrape, wait_until
from tests.support.plain_client import open_channel
from tests.support.server_process import PATIENCE_SECONDS

# Room for two jobs, so that clients in Python can fill it.
BUDGET_MIB = 64
# gRPC holds a message before the budget counts it, for each of these calls.
MAX_CALLS, MESSAGE_MIB = 16, 8
SERVER_FLAGS = (
    f"--memory-budget={BUDGET_MIB}MiB",
    f"--max-message-size={MESSAGE_MIB}MiB",
    "--log-level=error",
    *WITH_HTTP,
    *WITH_METRICS,
)


# Each front end's job doubles every cell, so that its outputs weigh on the budget too. A client has
# a connection of its own, and its call gives "right", "wrong", "busy", or "cut" for no answer.
class Grpc:
    METHOD = "ModelInfer"
    FLAGS = (*SERVER_FLAGS, "--max-calls", MAX_CALLS)
    PEAK_MIB = BUDGET_MIB + 256 + MAX_CALLS * MESSAGE_MIB

    def __init__(self):
        self.expected = SIGNAL.repeat(2).tobytes()
        self.request = messages()["ModelInferRequest"](
            model_name="adaptive_max_pool1d",
            inputs=[describe("input", SIGNAL)],
            raw_input_contents=[SIGNAL.tobytes()],
            parameters={"output_size": {"int64_param": 2 * SIGNAL.size}},
        ).SerializeToString()

    def connect(self, server):
        return open_channel(server.address)

    def call(self, channel, timeout=PATIENCE_SECONDS):
        infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        try:
            reply = infer(self.request, timeout=timeout)
        except grpc.RpcError as error:
            names = {"UNAVAILABLE": "busy", "DEADLINE_EXCEEDED": "cut", "CANCELLED": "cut"}
            return names.get(error.code().name, str(error))
        (output,) = messages()["ModelInferResponse"].FromString(reply).raw_output_contents
        return "right" if output == self.expected else "wrong"


class HttpBinary:
    METHOD = "HttpInfer"
    FLAGS = SERVER_FLAGS
    PEAK_MIB = BUDGET_MIB + 256

    def __init__(self):
        self.expected = SIGNAL.repeat(2).tobytes()
        self.body, self.headers = binary_body(SIGNAL, output_size=2 * SIGNAL.size)

    def connect(self, server):
        return http.client.HTTPConnection(server.http_address)

    def call(self, connection, timeout=PATIENCE_SECONDS):
        connection.timeout = timeout
        if connection.sock:
            connection.sock.settimeout(timeout)
        try:
            connection.request("POST", MAX_1D, self.body, self.headers)
            reply = read_reply(connection.getresponse())
        except (OSError, http.client.HTTPException):
            connection.close()
            return "cut"
        if reply.status == 503 and "Retry-After" in reply.headers:
            return "busy"
        if reply.status != 200:
            return f"{reply.status} {reply.json}"
        return "right" if self.output_of(reply) == self.expected else "wrong"

    def output_of(self, reply):
        return reply.binary


class HttpJson(HttpBinary):
    def __init__(self):
        signal = SIGNAL[:200_000]
        self.expected = signal.repeat(2).tobytes()
        self.body, self.headers = json_body(signal, output_size=2 * signal.size), {}

    def output_of(self, reply):
        return np.float32(reply.json["outputs"][0]["data"]).tobytes()


FRONT_ENDS = [Grpc, HttpBinary, HttpJson]


def load(front_end, server, clients, seconds, timeout=lambda _: PATIENCE_SECONDS):
    """Counts the outcomes of that many clients, which keep their connections."""
    with contextlib.ExitStack() as stack:
        idle = [
            stack.enter_context(contextlib.closing(front_end.connect(server)))
            for _ in range(clients)
        ]

        def attempt(generator):
            connection = idle.pop()
            outcome = front_end.call(connection, timeout(generator))
            idle.append(connection)
            if outcome == "busy":
                time.sleep(0.02)
            return outcome

        outcomes = repeat_on_threads(clients, seconds, attempt)
    print(outcomes)
    return outcomes


def assert_recovered(front_end, server, descriptors_at_rest):
    observe.wait_until_idle(server)
    wait_until(lambda: observe.open_descriptors(server) <= descriptors_at_rest + 4)
    assert load(front_end, server, 1, seconds=0).keys() == {"right"}
    assert_peak_within(server, front_end.PEAK_MIB)


def overload(front_end, start_server, seconds):
    server = start_server(*front_end.FLAGS)
    descriptors = observe.open_descriptors(server)

    def overloaded():
        assert {"right"} <= load(front_end, server, 64, seconds).keys() <= {"right", "busy"}
        return scrape(server)['adaptpool_refusals_total{reason="busy_memory"}'] > 0

    wait_until(overloaded)
    assert_recovered(front_end, server, descriptors)


def clients_that_give_up(front_end, start_server, seconds):
    server = start_server(*front_end.FLAGS)
    descriptors = observe.open_descriptors(server)
    # From 0.1 ms to half a second, so that they strike every stage of a call.
    outcomes = load(front_end, server, 8, seconds, lambda random: 10 ** random.uniform(-4, -0.3))
    assert {"cut"} <= outcomes.keys() <= {"right", "busy", "cut"}
    assert_recovered(front_end, server, descriptors)


def sigterm_under_load(front_end, start_server, seconds):
    server = start_server(*WITH_HTTP, *WITH_METRICS, "--log-format=json", "--log-level=debug")

    def call_until_refused():
        outcomes = Counter()
        with contextlib.closing(front_end.connect(server)) as connection:
            while outcomes.keys() <= {"right"}:
                outcomes[front_end.call(connection)] += 1
        return outcomes

    with ThreadPoolExecutor(8) as pool:
        clients = [pool.submit(call_until_refused) for _ in range(8)]
        try:
            wait_until(lambda: "call done" in server.log())
            time.sleep(seconds)
            observe.wait_until_reserved(server)
        finally:
            status = server.stop()
    outcomes = sum((client.result() for client in clients), Counter())

    lines = map(json.loads, server.log().splitlines())
    calls = [line for line in lines if line.get("method") == front_end.METHOD]
    accepted = [call for call in calls if "is stopping" not in call.get("error", "")]
    assert status == 0
    assert {call["code"] for call in accepted} == {"OK"}
    assert outcomes.keys() <= {"right", "busy", "cut"}, outcomes
    assert outcomes["right"] == len(accepted), outcomes


def soak(front_end, start_server, seconds, rounds):
    """Gives the resident MiB after each round, which has new connections, and some that are cut."""
    server = start_server(*front_end.FLAGS)
    descriptors = observe.open_descriptors(server)
    resident = []
    for _ in range(rounds):
        outcomes = load(
            front_end, server, 16, seconds / rounds, lambda random: random.choice([0.01, 60, 60])
        )
        assert {"right"} <= outcomes.keys() <= {"right", "busy", "cut"}
        assert_recovered(front_end, server, descriptors)
        resident.append(observe.memory_mib(server, "VmRSS"))
    print("resident MiB after each round:", [round(size) for size in resident])
    return resident


FAULTS = [overload, clients_that_give_up, sigterm_under_load]
