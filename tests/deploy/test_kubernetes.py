"""The manifests, against a real kube-apiserver on loopback. No node runs their pods."""

import ipaddress
import json
import re
import secrets
import shutil
import subprocess

import pytest
import yaml

from tests.support.observe import WITH_METRICS, scrape, wait_until
from tests.support.processes import free_port, run, running
from tests.support.sample import POOL_AVG, SAMPLE, assert_holds_sample_avg
from tests.support.server_process import ROOT

MANIFESTS = ROOT / "deploy" / "kubernetes"
NAMESPACE = """
apiVersion: v1
kind: Namespace
metadata:
  name: restricted
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: default
"""


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    """The start of a kubectl command, for a namespace at the restricted Pod Security level."""
    home = tmp_path_factory.mktemp("cluster")
    token, port = secrets.token_hex(), free_port()
    (home / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
    (home / "kubeconfig").touch()
    run("openssl", "genrsa", "-out", home / "accounts.key", "2048")
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    etcd = [
        "etcd",
        f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
    ]
    apiserver = [
        "kube-apiserver",
        f"--etcd-servers={clients}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        "--cert-dir=.",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-issuer=test",
        "--service-account-key-file=accounts.key",
        "--service-account-signing-key-file=accounts.key",
    ]
    command = [
        "kubectl",
        f"--kubeconfig={home / 'kubeconfig'}",
        f"--cache-dir={home / 'cache'}",
        f"--server=https://127.0.0.1:{port}",
        f"--certificate-authority={home / 'apiserver.crt'}",
        f"--token={token}",
        "--namespace=restricted",
        "--warnings-as-errors",
    ]
    with running(*etcd, cwd=home), running(*apiserver, cwd=home):
        wait_until(lambda: subprocess.call([*command, "get", "--raw=/readyz"]) == 0)
        run(*command, "apply", "--filename=-", input=NAMESPACE)
        yield command


def objects(folder):
    """By their kind, or the Services by their name."""
    found = yaml.safe_load_all(run("kubectl", "kustomize", MANIFESTS / folder))
    return {o["metadata"]["name"] if o["kind"] == "Service" else o["kind"]: o for o in found}


def pod_of(workload):
    template = workload["spec"]["template"]
    metadata = template["metadata"] | {"name": "pod"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def container_of(workload):
    (container,) = pod_of(workload)["spec"]["containers"]
    return container


def variables_of(container):
    return {variable["name"]: variable["value"] for variable in container["env"]}


def image_variables():
    return dict(
        re.findall(r"(ADAPTPOOL_\w*LISTEN)=(\S+)", (ROOT / "deploy/Dockerfile").read_text())
    )


CREATE = ["create", "--dry-run=server", "--filename=-"]


@pytest.mark.parametrize(
    ("folder", "kind"),
    [
        ("base", "Deployment"),
        ("mutual-tls", "Deployment"),
        ("source", "Deployment"),
        ("sidecar", "Deployment"),
        ("job", "Job"),
    ],
)
def test_the_restricted_level_admits_the_manifests_and_their_pods(kubectl, folder, kind):
    run(*kubectl, "apply", "--validate=strict", "--kustomize", MANIFESTS / folder)
    # The level is enforced on pods alone, and no controller is here to make them.
    assert "created" in run(*kubectl, *CREATE, input=json.dumps(pod_of(objects(folder)[kind])))


def test_the_restricted_level_refuses_the_pod_without_its_security_context(kubectl):
    pod = pod_of(objects("base")["Deployment"])
    del pod["spec"]["securityContext"]
    with pytest.raises(AssertionError, match="violates PodSecurity"):
        run(*kubectl, *CREATE, input=json.dumps(pod))


def test_the_services_and_the_budget_select_servers_and_not_the_job():
    base = objects("base")
    server = pod_of(base["Deployment"])["metadata"]["labels"].items()
    job = pod_of(objects("job")["Job"])["metadata"]["labels"].items()
    for selector in (
        base["adaptpool"]["spec"]["selector"],
        base["adaptpool-http"]["spec"]["selector"],
        base["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"],
    ):
        assert selector.items() <= server
        assert not selector.items() <= job


def test_the_ports_are_those_that_the_server_listens_on():
    base = objects("base")
    server = container_of(base["Deployment"])
    settings = image_variables() | variables_of(server)
    ports = {port["name"]: port["containerPort"] for port in server["ports"]}
    assert {name: value for name, value in settings.items() if name.endswith("LISTEN")} == {
        f"ADAPTPOOL_{name.upper()}_LISTEN".replace("GRPC_", ""): f"0.0.0.0:{port}"
        for name, port in ports.items()
    }
    for port in base["adaptpool"]["spec"]["ports"] + base["adaptpool-http"]["spec"]["ports"]:
        assert ports[port["targetPort"]] == port["port"]


def test_grpc_is_headless_and_http_has_a_cluster_ip(kubectl):
    run(*kubectl, "apply", "--kustomize", MANIFESTS / "base")

    def address_of(service):
        return run(*kubectl, "get", "service", service, "--output=jsonpath={.spec.clusterIP}")

    assert address_of("adaptpool") == "None"
    assert ipaddress.ip_address(address_of("adaptpool-http")).is_private


def test_a_pod_serves_until_its_clients_have_left_and_then_has_time_to_drain():
    deployment = objects("base")["Deployment"]
    server = container_of(deployment)
    age, drain = (
        int(variables_of(server)[f"ADAPTPOOL_{name}"].removesuffix("s"))
        for name in ("MAX_CONNECTION_AGE", "DRAIN_TIMEOUT")
    )
    sleep = server["lifecycle"]["preStop"]["sleep"]["seconds"]
    dns_seconds = 30
    assert sleep > max(dns_seconds, age)
    assert pod_of(deployment)["spec"]["terminationGracePeriodSeconds"] > sleep + drain


def test_the_autoscaler_alone_sets_the_replicas_by_a_resource_that_is_requested(kubectl):
    base = objects("base")
    autoscaler = base["HorizontalPodAutoscaler"]["spec"]
    target = "{kind}/{name}".format(**autoscaler["scaleTargetRef"])
    apply = [*kubectl, "apply", "--kustomize", MANIFESTS / "base"]
    run(*apply)
    run(*kubectl, "scale", target, "--replicas=7")
    run(*apply)
    assert run(*kubectl, "get", target, "--output=jsonpath={.spec.replicas}") == "7"
    (metric,) = autoscaler["metrics"]
    assert metric["resource"]["name"] in container_of(base["Deployment"])["resources"]["requests"]


@pytest.mark.parametrize("folder", ["base", "mutual-tls"])
def test_the_policy_admits_labelled_clients_and_the_monitoring_namespace(folder):
    manifests = objects(folder)
    policy = manifests["NetworkPolicy"]["spec"]
    server = pod_of(manifests["Deployment"])["metadata"]["labels"]
    assert policy["podSelector"]["matchLabels"] == server
    label = {"key": "adaptpool-client", "operator": "In", "values": ["true"]}
    monitoring = {"kubernetes.io/metadata.name": "monitoring"}
    assert [(rule["ports"], rule["from"]) for rule in policy["ingress"]] == [
        ([{"port": "grpc"}, {"port": "http"}], [{"podSelector": {"matchExpressions": [label]}}]),
        ([{"port": "metrics"}], [{"namespaceSelector": {"matchLabels": monitoring}}]),
    ]
    assert pod_of(objects("job")["Job"])["metadata"]["labels"][label["key"]] in label["values"]


def test_only_the_pod_that_must_read_a_secret_has_an_fs_group():
    for folder, kind in [("base", "Deployment"), ("source", "Deployment"), ("job", "Job")]:
        assert "fsGroup" not in pod_of(objects(folder)[kind])["spec"]["securityContext"]
    pod = pod_of(objects("mutual-tls")["Deployment"])["spec"]
    assert pod["securityContext"]["fsGroup"] == pod["securityContext"]["runAsGroup"]
    assert all("secret" in volume for volume in pod["volumes"])


def test_the_jobs_command_runs_against_the_deployments_settings(
    start_server, adaptpool_bin, tmp_path
):
    replicas = container_of(objects("source")["Deployment"])
    (mount,) = replicas["volumeMounts"]
    assert mount["readOnly"]
    env = {
        k: v.replace(mount["mountPath"], str(tmp_path)) for k, v in variables_of(replicas).items()
    }
    on_loopback = {name: "127.0.0.1:0" for name in env if name.endswith("LISTEN")}
    for copy in range(100):
        shutil.copytree(SAMPLE[0].parent, tmp_path / "features" / str(copy))
    server = start_server(env=env | on_loopback)
    job = container_of(objects("job")["Job"])
    args = [arg.replace("adaptpool:50051", server.address) for arg in job["args"]]

    run(adaptpool_bin, *job["command"][1:], *args, cwd=tmp_path)

    assert_holds_sample_avg(tmp_path / "pooled" / "99")
    assert sum(v for series, v in scrape(server).items() if "received_bytes" in series) < 1 << 20
    (claim,) = {
        volume["persistentVolumeClaim"]["claimName"]
        for workload in (objects("source")["Deployment"], objects("job")["Job"])
        for volume in pod_of(workload)["spec"]["volumes"]
    }
    assert claim == "adaptpool-data"


def test_the_sidecar_opens_no_port_and_pools_through_shared_memory(
    start_server, adaptpool_bin, tmp_path_factory
):
    folder = tmp_path_factory.mktemp("pod")
    pod = pod_of(objects("sidecar")["Deployment"])["spec"]
    assert pod["volumes"] == [{"name": "sockets", "emptyDir": {}}]
    containers = pod["initContainers"] + pod["containers"]
    (mount,) = {mount["mountPath"] for each in containers for mount in each["volumeMounts"]}
    sidecar, application = json.loads(json.dumps(containers).replace(mount, str(folder)))
    settings = image_variables() | variables_of(sidecar)
    listeners = [value for name, value in settings.items() if name.endswith("LISTEN") and value]
    assert listeners == [f"unix:{folder}/socket"]

    server = start_server(*WITH_METRICS, env=settings)
    for probe in ("startupProbe", "livenessProbe"):
        run(adaptpool_bin, *sidecar[probe]["exec"]["command"][1:])
    target = variables_of(application)["ADAPTPOOL_SERVER"]
    # One file at a time, since a batch of small jobs stays on the socket.
    for file in SAMPLE:
        run(adaptpool_bin, *POOL_AVG, "--server", target, file, "-o", f"{folder}/pooled/")

    assert_holds_sample_avg(folder / "pooled")
    wait_until(lambda: scrape(server)['adaptpool_calls_total{code="OK",method="SharedMemory"}'] > 0)
