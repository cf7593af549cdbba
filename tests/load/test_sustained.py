"""The scenarios at length. ADAPTPOOL_SOAK_SECONDS changes the soak's ten minutes."""

import os
import statistics

import pytest

from tests.load import inference_scenarios, scenarios

SOAK_SECONDS = float(os.environ.get("ADAPTPOOL_SOAK_SECONDS", "600"))


@pytest.mark.parametrize("mix", ["heavy", "mixed"])
def test_ten_times_the_budget_leaves_the_server_as_fast_as_a_new_one(start_server, mix):
    server = start_server(*scenarios.SERVER_FLAGS)
    scenarios.overload(server, mix, seconds=15)
    slowdown = scenarios.slowdown(server, start_server(*scenarios.SERVER_FLAGS))
    print(f"time of a call afterwards, against a new server: {slowdown:.2f}")
    assert slowdown < 1.25


def test_clients_that_retry_all_get_through(start_server):
    server = start_server(*scenarios.SERVER_FLAGS)
    assert scenarios.overload(server, "heavy", seconds=10, retry_seconds=120).keys() == {"right"}


@pytest.mark.parametrize("fault", scenarios.FAULTS)
def test_the_server_rides_out(start_server, fault):
    fault(start_server, seconds=15)


@pytest.mark.timeout(2 * SOAK_SECONDS + 600)
def test_memory_and_descriptors_stay_flat_in_a_soak(start_server):
    resident = scenarios.soak(start_server, SOAK_SECONDS, rounds=20)
    # The first rounds fill the allocators' caches.
    assert statistics.median(resident[-5:]) <= statistics.median(resident[3:8]) + 24


@pytest.mark.timeout(SOAK_SECONDS + 600)
def test_a_soak_in_shared_memory_leaves_no_descriptor_or_mapping(start_server, tmp_path):
    scenarios.shared_memory_soak(start_server, tmp_path, SOAK_SECONDS / 2, rounds=20)


@pytest.mark.parametrize("front_end", inference_scenarios.FRONT_ENDS)
@pytest.mark.parametrize("fault", inference_scenarios.FAULTS)
def test_an_inference_front_end_rides_out(start_server, fault, front_end):
    fault(front_end(), start_server, seconds=10)


@pytest.mark.timeout(SOAK_SECONDS + 600)
@pytest.mark.parametrize("front_end", inference_scenarios.FRONT_ENDS)
def test_an_inference_front_end_stays_flat_in_a_shorter_soak(start_server, front_end):
    resident = inference_scenarios.soak(front_end(), start_server, SOAK_SECONDS / 10, rounds=20)
    # At rest, what the allocators' caches keep varies by tens of MiB from round to round.
    assert statistics.median(resident[-5:]) <= max(resident[:8]) + 24
