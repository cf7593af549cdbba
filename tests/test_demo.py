"""./run demo, the README's first command."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np

from tests.support.sample import assert_holds_sample_max
from tests.support.server_process import BUILD_DIR, ROOT


def demo(*files, cwd):
    return subprocess.run([ROOT / "run", "demo", *files], cwd=cwd, capture_output=True, text=True)


def test_the_demo_pools_the_sample_and_stops_its_server(tmp_path):
    for stale in (BUILD_DIR / "demo").glob("*.npy"):
        stale.unlink()

    done = demo(cwd=tmp_path)

    assert done.returncode == 0, done.stderr
    assert_holds_sample_max(BUILD_DIR / "demo")
    assert "[1,512,9,13]" in done.stdout
    assert "--source=in0=samples" in done.stderr
    assert "Stopped the server" in done.stderr
    assert not Path(re.search(r"server on unix:(\S+)/socket", done.stderr)[1]).exists()


def test_the_demo_runs_again_and_over_outputs_that_have_no_record(tmp_path):
    shutil.rmtree(BUILD_DIR / "demo", ignore_errors=True)
    shutil.copytree(ROOT / "samples", BUILD_DIR / "demo")
    for _ in range(2):
        done = demo(cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert_holds_sample_max(BUILD_DIR / "demo")


def test_the_demo_takes_a_path_relative_to_the_caller(tmp_path):
    (BUILD_DIR / "demo" / "my map.npy").unlink(missing_ok=True)
    np.save(tmp_path / "my map.npy", np.arange(14 * 14).reshape(14, 14))

    done = demo("my map.npy", cwd=tmp_path)

    assert done.returncode == 0, done.stderr
    assert np.load(BUILD_DIR / "demo" / "my map.npy")[0].tolist() == [15, 17, 19, 21, 23, 25, 27]


def test_the_demo_fails_on_a_bad_file_and_names_it(tmp_path):
    (tmp_path / "notes.npy").write_text("not an array")
    done = demo("notes.npy", cwd=tmp_path)
    assert done.returncode == 1
    assert "notes.npy" in done.stderr.split("-- notes.npy")[1]
