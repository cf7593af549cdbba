"""A brief run of each scenario that `./run test-load` runs at length."""

import pytest

from tests.load import inference_scenarios, scenarios


@pytest.mark.parametrize("mix", ["heavy", "mixed"])
def test_at_ten_times_the_budget_each_call_is_right_or_refused(start_server, mix):
    scenarios.overload(start_server(*scenarios.SERVER_FLAGS), mix, seconds=1.5)


@pytest.mark.parametrize("fault", scenarios.FAULTS)
def test_the_server_rides_out(start_server, fault):
    fault(start_server, seconds=1)


def test_rounds_of_mixed_load_leave_no_descriptor_open(start_server):
    scenarios.soak(start_server, seconds=2, rounds=2)


def test_rounds_of_load_in_shared_memory_leave_no_descriptor_or_mapping(start_server, tmp_path):
    scenarios.shared_memory_soak(start_server, tmp_path, seconds=2, rounds=2)


@pytest.mark.parametrize("front_end", [inference_scenarios.Grpc, inference_scenarios.HttpBinary])
@pytest.mark.parametrize("fault", inference_scenarios.FAULTS)
def test_an_inference_front_end_rides_out(start_server, fault, front_end):
    fault(front_end(), start_server, seconds=0.5)
