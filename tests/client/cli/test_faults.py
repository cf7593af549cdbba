"""Nothing is lost to a signal, a full disk or a server that goes away."""

import fcntl
import os
import re
import resource
import signal
import subprocess
import time
import urllib.request
from pathlib import Path

import numpy as np
import pytest

from tests.client.cli.folders import files_in
from tests.client.cli.reference import adaptive, assert_same, max_pool, random, saved

MAX = "--op max2d --size 3 --indices"
COUNT = 800


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A folder of small files with some streamed ones among them, and the outputs' bytes."""
    folder = tmp_path_factory.mktemp("inputs")
    small, large = random(COUNT, 4, 8, 9), random(4, 400, 400)
    values, indices = adaptive(small, "max", 3, 3)
    expected = {}
    for i in range(COUNT):
        stem = f"{i:04}"
        np.save(folder / stem, large if i % 100 == 50 else small[i])
        pair = adaptive(large, "max", 3, 3) if i % 100 == 50 else (values[i], indices[i])
        expected[f"{stem}.npy"], expected[f"{stem}.indices.npy"] = (saved(np.save, a) for a in pair)
    return folder, expected


def assert_whole(expected, *, complete):
    """Each output that is there is right, and no values are without their indices."""
    names = set(files_in("out"))
    assert (names == expected.keys()) if complete else (names < expected.keys())
    for name in names:
        assert Path("out", name).read_bytes() == expected[name]
        assert f"{name[:4]}.indices.npy" in names


class PacedRun:
    """A batch that stays within about 150 files of the test: its stdout is a pipe of one page."""

    def __init__(self, argv):
        reader, writer = os.pipe()
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
        self.process = subprocess.Popen(argv, stdout=writer, stderr=subprocess.PIPE, text=True)
        os.close(writer)
        self.lines = os.fdopen(reader, "rb", buffering=0)

    def let_pool(self, files):
        for _ in range(files):
            assert self.lines.readline(), self.process.stderr.read()

    def finish(self):
        self.lines.read()
        errors = self.process.communicate()[1]
        return self.process.returncode, errors


@pytest.fixture
def start_batch(pool, inputs):
    runs = []

    def start(flags=""):
        runs.append(PacedRun(pool.argv(f"{MAX} --threads 2 {flags} -o out", inputs[0])))
        return runs[-1]

    yield start
    for run in runs:
        run.process.kill()
        run.process.wait()
        run.lines.close()


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_stopped_batch_leaves_whole_files_and_resumes(pool, inputs, start_batch, stop):
    folder, expected = inputs
    run = start_batch()
    run.let_pool(100)
    run.process.send_signal(stop)
    status, errors = run.finish()
    assert status == -stop
    assert stop == signal.SIGKILL or re.search(r"interrupted\n.*\d+ left", errors)
    assert_whole(expected, complete=False)
    assert "skipped" in pool(f"{MAX} --skip-existing -o out", folder).stderr
    assert_whole(expected, complete=True)


def test_a_file_that_appears_during_a_batch_is_kept(start_batch):
    run = start_batch()
    run.let_pool(1)
    Path("out/0799.npy").write_text("mine")
    status, errors = run.finish()
    assert status == 1
    assert "something else wrote out/0799.npy" in errors
    assert Path("out/0799.npy").read_text() == "mine"


def in_own_mounts(setup, run='exec "$@"'):
    """A prefix that runs a command after a shell line, in a mount namespace of its own."""
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run([*prefix, setup], capture_output=True).returncode != 0:
        pytest.skip("this machine allows no mount namespaces")
    return [*prefix, f"{setup} && {run}", "sh"]


# Without /proc an unnamed file cannot be given a name, so the command does as it would on NFS.
NAMING = {"unnamed": "true", "temporary names": "mount -t tmpfs none /proc"}


@pytest.mark.parametrize("naming", NAMING)
@pytest.mark.parametrize("stop", ["KILL", "INT"])
def test_a_signal_in_mid_write_leaves_no_partial_file(pool, naming, stop):
    os.mkdir("out")
    np.save("x.npy", random(1, 64, 64))
    np.save("out/x.npy", [1, 2, 3])
    under = [] if naming == "unnamed" else in_own_mounts(NAMING[naming])
    argv = [*under, *pool.argv("--op max2d --size 4000 --indices --overwrite x.npy -o out")]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not is_writing(process.pid):
            pass
        process.send_signal(signal.Signals[f"SIG{stop}"])
    # On a loaded machine the signal may come late, while the names change or after that.
    shapes = {p.name: np.load(p).shape for p in Path("out").glob("x.*")}
    old, indices = {"x.npy": (3,)}, {"x.indices.npy": (1, 4000, 4000)}
    assert shapes in (old, indices | old, indices | {"x.npy": (1, 4000, 4000)})
    if (naming, stop) != ("temporary names", "KILL"):
        assert files_in("out") == sorted(shapes)
    pool("--op max2d --size 2 --indices --overwrite x.npy -o out")
    assert files_in("out") == ["x.indices.npy", "x.npy"]


def is_writing(pid):
    try:
        folders = {link.readlink().parent for link in Path(f"/proc/{pid}/fd").iterdir()}
    except FileNotFoundError:
        return False
    return Path.cwd() / "out" in folders


def test_a_live_runs_temporary_file_is_not_swept(pool):
    os.mkdir("out")
    np.save("x.npy", random(1, 4, 4))
    Path("out/.adaptpool-dead.tmp").touch()
    with open("out/.adaptpool-live.tmp", "w") as live:
        fcntl.flock(live, fcntl.LOCK_EX)
        pool("--op max2d --size 2 x.npy -o out")
    assert files_in("out") == [".adaptpool-live.tmp", "x.npy"]


@pytest.fixture
def too_large_among_small(own_folder):
    os.mkdir("in")
    small, large = random(1, 4, 4), random(40_000, 4, 4)
    for name in "az":
        np.save(f"in/{name}.npy", small)
    np.save("in/large.npy", large)
    np.savez("in/large.npz", x=large)
    return max_pool(small, 3, 3)


def assert_only_small_outputs(folder, values):
    assert files_in(folder) == ["a.indices.npy", "a.npy", "z.indices.npy", "z.npy"]
    assert_same(np.load(f"{folder}/z.npy"), values)


@pytest.mark.parametrize("naming", NAMING)
def test_a_full_disk_leaves_no_partial_file(pool, too_large_among_small, naming):
    os.mkdir("out")
    # The indices of a large file fit, but not its values as well.
    under = in_own_mounts(
        f"{NAMING[naming]} && mount -t tmpfs -o size=3m none out",
        '"$@"; status=$?; cp -r out kept; exit $status',
    )
    done = pool(f"{MAX} --threads 1 in -o out", under=under, status=1)
    assert done.stderr.count("No space left on device") == 2
    assert_only_small_outputs("kept", too_large_among_small)


def test_a_file_size_limit_leaves_no_partial_file(pool, too_large_among_small):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = pool(f"{MAX} in -o out", preexec_fn=limit, status=1)
    assert done.stderr.count("File too large") == 2
    assert_only_small_outputs("out", too_large_among_small)


def test_a_batch_makes_do_with_few_descriptors(pool, inputs):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))

    pool(f"{MAX} --threads 2 --no-sync -o out", inputs[0], preexec_fn=limit)
    assert_whole(inputs[1], complete=True)


def test_a_server_that_is_not_there_is_one_line_for_all_files(pool, inputs, dead_address):
    start = time.monotonic()
    assert dead_address in pool.refusal(f"{MAX} --server {dead_address} -o out", inputs[0])
    assert time.monotonic() - start < 45  # Not the 60 s for which a known server is retried.


def test_a_server_that_stays_away_ends_the_batch_with_one_line(inputs, start_batch, start_server):
    server = start_server()
    run = start_batch(f"--server {server.address} --retry-for 200ms")
    run.let_pool(100)
    server.stop(signal.SIGKILL)
    status, errors = run.finish()
    reason, summary = errors.splitlines()
    assert status == 1
    assert server.address in reason
    assert "left for --skip-existing" in summary
    assert_whole(inputs[1], complete=False)


def test_a_short_timeout_does_not_hide_that_the_server_is_gone(pool, start_server):
    # Each file is large enough for a call of its own.
    np.save("x.npy", random(1, 800, 800))
    os.mkdir("in")
    for i in range(400):
        os.link("x.npy", f"in/{i}.npy")
    server = start_server()
    flags = f"--threads 1 --server {server.address} --timeout 2s --retry-for 2500ms"
    run = PacedRun(pool.argv(f"{MAX} {flags} in -o out"))
    try:
        run.let_pool(1)
        server.stop(signal.SIGKILL)
        run.lines.close()
        errors = run.process.communicate(timeout=60)[1]
    finally:
        run.process.kill()
    assert run.process.returncode == 1
    assert f"adaptpool: the server at {server.address} is unavailable" in errors
    assert "left for --skip-existing" in errors


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_server_restart_is_ridden_out(inputs, start_batch, start_server, stop):
    # Another process could take a TCP port while the server is away.
    address = "unix:server.sock"
    server = start_server("--listen", address)
    run = start_batch(f"--server {address}")
    run.let_pool(100)
    server.stop(stop)
    run.let_pool(10)
    start_server("--listen", address)
    status, errors = run.finish()
    assert status == 0, errors
    assert_whole(inputs[1], complete=True)


def pooling_calls(server):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{server.metrics_address}/metrics") as response:
        samples = re.findall(r"^adaptpool_calls_total{(.*)} (\S+)", response.read().decode(), re.M)
    return sum(float(count) for labels, count in samples if 'method="Pool' in labels)


def test_three_replicas_share_a_batch_and_can_each_go_away(inputs, start_batch, start_server):
    servers = [start_server("--metrics-listen", "127.0.0.1:0") for _ in range(3)]
    run = start_batch("--server " + ",".join(server.address for server in servers))
    run.let_pool(300)
    assert all(pooling_calls(server) > 0 for server in servers)
    for i, server in enumerate(servers):
        assert server.stop() == 0
        run.let_pool(50)
        servers[i] = start_server("--listen", server.address)
        run.let_pool(50)
    servers[0].stop(signal.SIGKILL)
    status, errors = run.finish()
    assert status == 0, errors
    assert_whole(inputs[1], complete=True)
