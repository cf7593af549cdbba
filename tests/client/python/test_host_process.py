"""The engine as a guest: of threads, signals, forks, memory and the process's symbols."""

import importlib.util
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import adaptpool
from tests.support.processes import run
from tests.support.python_programs import run_python

PRELUDE = """
        import os, resource, signal, sys, threading, time
        import numpy as np
        import adaptpool

        def pool_for_hours():
            # Each of the boxes reads the whole of a 256 MiB map.
            boxes = np.tile([0, 0, 0, 8191, 8191], (10**6, 1))
            x = np.zeros((1, 1, 8192, 8192), np.float32)
            adaptpool.pool(x, adaptpool.Spec("max", 1, regions=boxes), timeout=120)

        def pool_on_all_threads():
            return adaptpool.adaptive_avg_pool2d(np.ones((64, 256, 256), np.float32), 7).sum()
"""


def run_program(source, **env):
    return run_python(PRELUDE + source, **env)


def test_pooling_imports_neither_grpc_nor_pytorch():
    loaded = run_program("""
        adaptpool.nn.AdaptiveMaxPool1d(1)(np.ones(2))
        try:
            adaptpool.explain(0, 1)
        except ValueError:
            print(*sys.modules)
    """)
    assert "adaptpool._engine" in loaded
    assert not {"grpc", "google.protobuf", "torch"} & set(loaded)


def test_the_native_module_exports_only_its_entry_point():
    library = importlib.util.find_spec("adaptpool._engine").origin
    assert run("nm", "--dynamic", "--defined-only", "-j", library).split() == ["PyInit__engine"]


def test_threads_pool_at_once_while_the_thread_count_changes():
    def pool(value):
        adaptpool.set_num_threads(1 + value % 3)
        return adaptpool.adaptive_avg_pool2d(np.full((8, 256, 256), value), 3).mean()

    before = adaptpool.get_num_threads()
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(pool, range(100))) == list(range(100))
    adaptpool.set_num_threads(before)


def test_the_thread_count_follows_the_environment_and_then_the_caller():
    counts = run_program(
        """
        print(adaptpool.get_num_threads())
        adaptpool.set_num_threads(2)
        print(adaptpool.get_num_threads())
        """,
        OMP_NUM_THREADS="1",
    )
    assert counts == ["1", "2"]
    with pytest.raises(ValueError, match="threads is 0"):
        adaptpool.set_num_threads(0)


@pytest.mark.parametrize("threads", [1, 2])
def test_another_thread_runs_during_a_call_and_ctrl_c_stops_it(threads):
    # The signal is sent only once the engine is running, and only if it has released the GIL.
    assert run_program(f"""
        def interrupt():
            # By then the job has been planned, and is running.
            busy = time.process_time() + 1.5
            while time.process_time() < busy:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        adaptpool.set_num_threads({threads})
        threading.Thread(target=interrupt).start()
        start = time.monotonic()
        try:
            pool_for_hours()
        except KeyboardInterrupt:
            print("interrupted", time.monotonic() - start < 100, pool_on_all_threads())
    """) == ["interrupted", "True", "3136.0"]


def test_the_process_exits_cleanly_while_daemon_threads_pool():
    assert run_program("""
        def pool_for_ever():
            while True:
                adaptpool.adaptive_max_pool1d(np.ones(100_000), 1)

        pool_on_all_threads()
        for work in (pool_for_ever, pool_for_ever, pool_for_hours):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.3)
        print("done")
    """) == ["done"]


def test_a_fork_pools_on_one_thread_or_more_though_its_parent_is_pooling():
    words = run_program("""
        def pool_for_ever():
            while True:
                pool_on_all_threads()

        pool_on_all_threads()
        threading.Thread(target=pool_for_ever, daemon=True).start()
        for _ in range(10):
            if os.fork() == 0:
                signal.alarm(60)
                print(adaptpool.get_num_threads(), pool_on_all_threads())
                adaptpool.set_num_threads(3)
                print(adaptpool.get_num_threads(), pool_on_all_threads(), flush=True)
                os._exit(0)
            os.wait()
    """)
    assert words == ["1", "3136.0", "3", "3136.0"] * 10


def test_an_output_that_no_machine_holds_is_a_memory_error():
    with pytest.raises(MemoryError):
        adaptpool.adaptive_max_pool2d(np.ones((1, 1)), 2**29)


@pytest.mark.parametrize("strided", [False, True])
def test_any_shortage_of_memory_is_a_memory_error(strided):
    outcomes = run_program(f"""
        x = np.ones((4, 1000, 4000), np.float32)[..., :: {1 + strided}]
        adaptpool.get_num_threads()
        for room in [0, *(2**n for n in range(16, 31))]:
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + room, resource.RLIM_INFINITY))
            try:
                outcome = adaptpool.adaptive_avg_pool2d(x, (300, 3000)).min()
            except MemoryError:
                outcome = "MemoryError"
            resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
            print(outcome)
    """)
    assert set(outcomes) == {"MemoryError", "1.0"}


def test_a_strided_gibibyte_takes_at_most_64_mib_more():
    mean, growth_kib = run_program("""
        x = np.broadcast_to(np.arange(2**15, dtype=np.float32)[::2], (2**14, 2**14))

        def peak_kib():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])

        before = peak_kib()
        print(adaptpool.adaptive_avg_pool2d(x, 1).item())
        print(peak_kib() - before)
    """)
    assert float(mean) == pytest.approx(2**14 - 1)
    assert int(growth_kib) <= 64 * 1024
