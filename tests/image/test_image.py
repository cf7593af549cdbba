"""The container image, as ./run test-image built it."""

import contextlib
import os
import subprocess

import pytest

from tests.image.containers import Buildah, Docker, await_ready
from tests.support.processes import run
from tests.support.sample import (
    POOL_AVG,
    POOL_MAX,
    SAMPLE,
    assert_holds_sample_avg,
    assert_holds_sample_max,
)


@pytest.fixture(scope="module")
def image():
    engine = {"docker": Docker, "buildah": Buildah}[os.environ["IMAGE_ENGINE"]]
    with contextlib.closing(engine(os.environ["IMAGE"])) as image:
        yield image


@pytest.fixture
def container(image):
    with image.start(ADAPTPOOL_THREADS=3) as container:
        await_ready(container)
        yield container


def test_the_image_adds_at_most_100_mb_to_its_base(image, capsys):
    size = int(image.shell("du --summarize --bytes /opt/adaptpool").split()[0])
    with capsys.disabled():
        print(f"\nThe image adds {size / 1e6:.1f} MB to its base.")
    assert size <= 100e6


def test_the_sample_pooled_from_outside_equals_the_hosts(container, adaptpool_bin, tmp_path):
    remote = ["--server", container.address(), *SAMPLE]
    run(*container.outside, adaptpool_bin, *POOL_MAX, *remote, "-o", tmp_path / "max")
    run(*container.outside, adaptpool_bin, *POOL_AVG, *remote, "-o", tmp_path / "avg")
    run(adaptpool_bin, *POOL_MAX, *SAMPLE, "-o", tmp_path / "host")

    # The lines of a folder's hidden record come in the order that its files were finished.
    run("diff", "--recursive", "--exclude=.*", tmp_path / "max", tmp_path / "host")
    assert_holds_sample_max(tmp_path / "max")
    assert_holds_sample_avg(tmp_path / "avg")


def test_the_server_is_pid_1_and_not_root_on_a_read_only_root(container):
    status = run(*container.inside, "cat", "/proc/1/status")
    assert "Name:\tadaptpool-serve" in status
    assert "Uid:\t65532\t65532" in status
    with pytest.raises(AssertionError, match="Read-only file system"):
        run(*container.inside, "touch", "/tmp/file")


def test_the_health_check_passes_only_while_a_server_runs(image, container):
    form, *command = image.config["Healthcheck"]["Test"]
    assert form == "CMD"
    run(*container.inside, *command)
    # The last argument is the health port, and nothing listens on this one.
    assert subprocess.call([*container.inside, *command[:-1], "127.0.0.1:50059"]) == 1


def test_the_health_check_passes_over_a_proxy(image):
    # The proxy is the server's own API port, which speaks no HTTP/1.
    with image.start(http_proxy="http://127.0.0.1:50051") as container:
        await_ready(container)
        assert "SERVING" in run(*container.inside, *image.config["Healthcheck"]["Test"][1:])


def test_it_serves_http_when_asked(image):
    request = r"printf 'GET /v2/health/ready HTTP/1.1\r\nHost: a\r\n\r\n' >&3; head -n 1 <&3"
    with image.start(ADAPTPOOL_HTTP_LISTEN="0.0.0.0:8000") as container:
        await_ready(container)
        reply = run(*container.inside, "bash", "-c", f"exec 3<>/dev/tcp/127.0.0.2/8000; {request}")
    assert reply.startswith("HTTP/1.1 200")


def test_the_servers_user_can_read_the_public_authorities(container):
    bundle = run(*container.inside, "cat", "/etc/ssl/certs/ca-certificates.crt")
    assert bundle.count("BEGIN CERTIFICATE") > 50


def test_settings_come_from_the_environment(container):
    info = run(*container.inside, "adaptpool", "info")
    assert ["threads", "3"] in [line.replace(":", " ").split() for line in info.splitlines()]


def test_sigterm_stops_it_with_status_0(container):
    container.terminate()
    assert container.wait() == 0


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("ADAPTPOOL_MEMORY_BUDGET", "lots"),
        ("ADAPTPOOL_LISTEN", "nowhere"),
        ("ADAPTPOOL_LISTEN", "0.0.0.0:50052"),  # The health port has it.
    ],
)
def test_a_bad_setting_stops_the_start_and_is_named(image, variable, value):
    with image.start(**{variable: value}) as container:
        assert container.wait() != 0
        assert variable in container.log().splitlines()[-1]
