"""The compose file, and the server's metrics as a real Prometheus sees them."""

import json
import subprocess
import urllib.parse
import urllib.request

import yaml

from tests.support.observe import wait_until
from tests.support.processes import free_port, run, running
from tests.support.sample import POOL_MAX, SAMPLE
from tests.support.server_process import ROOT

PROMETHEUS_CONFIG = ROOT / "deploy" / "prometheus.yml"


def get(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=30) as response:
        return response.read().decode()


def query(prometheus, expression):
    """The value of each instance; nothing while Prometheus is starting."""
    try:
        reply = get(f"http://{prometheus}/api/v1/query?query={urllib.parse.quote(expression)}")
    except OSError:
        return {}
    rows = json.loads(reply)["data"]["result"]
    return {row["metric"]["instance"]: float(row["value"][1]) for row in rows}


def test_compose_accepts_the_file_and_prometheus_targets_its_servers():
    file = ROOT / "deploy" / "compose.yaml"
    services = json.loads(run("docker-compose", "-f", file, "config", "--format=json"))["services"]
    ports = [
        f"{name}:{service['environment']['ADAPTPOOL_METRICS_LISTEN'].split(':')[1]}"
        for name, service in services.items()
        if name != "prometheus"
    ]
    (job,) = yaml.safe_load(PROMETHEUS_CONFIG.read_text())["scrape_configs"]
    assert len(ports) == 2
    for name in ("server-1", "server-2"):
        (volume,) = services[name]["volumes"]
        assert (volume["source"], volume["read_only"]) == (str(ROOT / "samples"), True)
        assert services[name]["environment"]["ADAPTPOOL_SOURCE"] == f"data={volume['target']}"
    assert job["static_configs"] == [{"targets": ports}]


def test_promtool_accepts_the_metrics(start_server, adaptpool_bin, tmp_path):
    server = start_server("--metrics-listen", "127.0.0.1:0")
    run(adaptpool_bin, *POOL_MAX, "--server", server.address, *SAMPLE, "-o", tmp_path)
    metrics = get(f"http://{server.metrics_address}/metrics")
    assert "adaptpool_compute_seconds_bucket" in metrics
    run("promtool", "check", "metrics", input=metrics)


def test_prometheus_scrapes_calls_and_refusals(start_server, adaptpool_bin, tmp_path):
    roomy = start_server("--metrics-listen", "127.0.0.1:0")
    tight = start_server("--metrics-listen", "127.0.0.1:0", "--max-work", "10")
    for server, status in ((roomy, 0), (tight, 1)):
        pool = [*POOL_MAX, "--server", server.address, SAMPLE[0], "-o", tmp_path / "y.npy"]
        assert subprocess.call([adaptpool_bin, *pool]) == status
    config = PROMETHEUS_CONFIG.read_text()
    config = config.replace("server-1:9090", roomy.metrics_address)
    config = config.replace("server-2:9090", tight.metrics_address)
    (tmp_path / "prometheus.yml").write_text(config)
    address = f"127.0.0.1:{free_port()}"

    with running("prometheus", f"--web.listen-address={address}", cwd=tmp_path):
        wait_until(lambda: list(query(address, "up").values()) == [1, 1])
        received = query(address, "sum by (instance) (adaptpool_received_bytes_total)")
        calls = query(address, 'sum by (instance) (adaptpool_calls_total{method=~"Pool.*"})')
        refusals = query(address, "sum by (instance) (adaptpool_refusals_total)")

    assert received[roomy.metrics_address] > 512 * 8 * 8 * 2
    assert calls[roomy.metrics_address] == 1
    assert refusals == {roomy.metrics_address: 0, tight.metrics_address: 1}
