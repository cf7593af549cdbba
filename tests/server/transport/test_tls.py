import json
import shutil

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from tests.server.refusals import failed_start, fails_with
from tests.support.certificates import make_certificates
from tests.support.plain_client import connect, open_channel, pool_tiny


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def call(files):
    def over_a_new_connection(address, ca="ca", identity=None):
        names = [f"{ca}.crt", *([f"{identity}.key", f"{identity}.crt"] if identity else [])]
        credentials = grpc.ssl_channel_credentials(*((files / n).read_bytes() for n in names))
        pool_tiny(connect(address, credentials))

    return over_a_new_connection


def serving(folder):
    return "--tls-cert", folder / "server.crt", "--tls-key", folder / "server.key"


def test_tls_refuses_plaintext_and_a_client_that_trusts_another_ca(start_server, files, call):
    server = start_server(*serving(files), "--log-format", "json")
    with fails_with("UNAVAILABLE"):
        pool_tiny(connect(server.address))
    with fails_with("UNAVAILABLE"):
        call(server.address, ca="other-ca")
    call(server.address)
    # gRPC's complaints about those handshakes are JSON like the rest.
    assert all(json.loads(line)["message"] for line in server.log().splitlines())


def test_mutual_tls_refuses_a_missing_foreign_or_expired_certificate(start_server, files, call):
    server = start_server(*serving(files), "--tls-client-ca", files / "ca.crt")
    for identity in (None, "foreign", "expired"):
        with fails_with("UNAVAILABLE"):
            call(server.address, identity=identity)
    call(server.address, identity="client")


def test_the_health_listener_serves_health_alone_in_plaintext(start_server, files):
    mutual = (*serving(files), "--tls-client-ca", files / "ca.crt")
    server = start_server(*mutual, "--health-listen", "127.0.0.1:0")
    reply = HealthStub(open_channel(server.health_address)).Check(HealthCheckRequest())
    assert reply.status == HealthCheckResponse.SERVING
    with fails_with("UNIMPLEMENTED"):
        pool_tiny(connect(server.health_address))


def test_a_rotated_certificate_is_served_once_its_key_is_there(start_server, files, call, tmp_path):
    live = shutil.copytree(files, tmp_path / "live")
    server = start_server(*serving(live), "--listen", "127.0.0.1:0", "--listen", "127.0.0.1:0")
    call(server.address)

    shutil.copy(files / "other-server.crt", live / "server.crt")
    call(server.address)
    assert "keeping the old TLS files: --tls-key" in server.log()
    (live / "server.key").unlink()
    call(server.address)

    shutil.copy(files / "other-server.key", live / "server.key")
    for address in server.addresses:
        call(address, ca="other-ca")
        with fails_with("UNAVAILABLE"):
            call(address)


def test_a_rotated_client_ca_changes_who_is_let_in(start_server, files, call, tmp_path):
    client_ca = shutil.copy(files / "ca.crt", tmp_path)
    server = start_server(*serving(files), "--tls-client-ca", client_ca)
    call(server.address, identity="client")
    shutil.copy(files / "other-ca.crt", client_ca)
    call(server.address, identity="foreign")
    with fails_with("UNAVAILABLE"):
        call(server.address, identity="client")


@pytest.mark.parametrize(
    ("flag", "name", "words"),
    [
        ("--tls-cert", "missing.crt", "No such file"),
        ("--tls-cert", ".", "Is a directory"),
        ("--tls-cert", "server.key", "no PEM certificate"),
        ("--tls-key", "server.crt", "no unencrypted PEM private key"),
        ("--tls-key", "client.key", "does not match"),
        ("--tls-client-ca", "openssl.cnf", "no PEM certificate"),
    ],
)
def test_a_bad_file_stops_the_start(files, flag, name, words):
    line = failed_start(*serving(files), flag, files / name, status=1)
    assert f"{flag}: {files / name} " in line
    assert words in line


@pytest.mark.parametrize(
    ("given", "missing"),
    [("--tls-cert", "--tls-key"), ("--tls-key", "--tls-cert"), ("--tls-client-ca", "--tls-cert")],
)
def test_half_a_set_of_flags_stops_the_start(files, given, missing):
    assert f"{given} also needs {missing}" in failed_start(given, files / "ca.crt", status=2)


@pytest.mark.parametrize("value", ["", " "])
def test_an_empty_variable_does_not_turn_tls_off(files, value):
    line = failed_start(*serving(files), status=2, ADAPTPOOL_TLS_CLIENT_CA=value)
    assert 'ADAPTPOOL_TLS_CLIENT_CA is ""' in line
    line = failed_start(status=2, ADAPTPOOL_TLS_CERT=value, ADAPTPOOL_TLS_KEY=value)
    assert 'ADAPTPOOL_TLS_CERT is ""' in line


@pytest.mark.parametrize(
    "name",
    [
        "ADAPTPOOL_TLS_CLIENTCA",
        "ADAPTPOOL_TLS_CA",
        "ADAPTPOOL_TLS",
        "ADAPTPOOL_TSL_CLIENT_CA",
        "ADAPTPOOL_CLIENT_CA",
        "adaptpool_tls_client_ca",
    ],
)
def test_a_misspelt_variable_does_not_turn_tls_off(files, name):
    line = failed_start(*serving(files), status=2, **{name: str(files / "ca.crt")})
    assert f"{name} is not a setting" in line


def test_plaintext_beyond_loopback_is_warned_of(start_server, files):
    assert "warning serving plaintext at 0.0.0.0:" in start_server("--listen", ":0").log()
    assert "plaintext" not in start_server("--listen", ":0", *serving(files)).log()
