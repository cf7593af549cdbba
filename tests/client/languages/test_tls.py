"""TLS and mutual TLS with real certificates, for each client."""

import functools
import shutil
import signal

import pytest

from tests.support.certificates import make_certificates


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("pki"))


def serving(pki, name="server", client_ca=None):
    mutual = ["--tls-client-ca", pki / f"{client_ca}.crt"] if client_ca else []
    return ["--tls-cert", pki / f"{name}.crt", "--tls-key", pki / f"{name}.key", *mutual]


def presenting(pki, name):
    files = {"tls_ca": "ca.crt", "tls_cert": f"{name}.crt", "tls_key": f"{name}.key"}
    return {option: pki / file for option, file in files.items()}


def test_only_clients_with_the_right_certificates_get_through(connect, start_server, server, pki):
    tls = start_server(*serving(pki)).address
    mutual = start_server(*serving(pki, client_ca="ca")).address
    accepted = {
        "tls": connect(tls, tls_ca=pki / "ca.crt"),
        "mutual": connect(mutual, **presenting(pki, "client")),
    }
    briefly = functools.partial(connect, retry_for=0.05)
    refused = {
        "plaintext client": briefly(tls),
        "plaintext server": briefly(server.address, tls_ca=pki / "ca.crt"),
        "wrong CA": briefly(tls, tls_ca=pki / "other-ca.crt"),
        "missing": briefly(mutual, tls_ca=pki / "ca.crt"),
        "foreign": briefly(mutual, **presenting(pki, "foreign")),
        "expired": briefly(mutual, **presenting(pki, "expired")),
    }
    for client in refused.values():
        client.start_pool()
    codes = {name: client.finish().code for name, client in refused.items()}
    assert codes == dict.fromkeys(refused, "UNAVAILABLE")
    for client in accepted.values():
        reply = client.pool((502 * 2500,))
        assert (reply.code, reply.value) == ("OK", pytest.approx(125)), reply.message


def test_new_connections_use_replaced_files(connect, start_server, pki, tmp_path):
    files = {
        option: shutil.copy(path, tmp_path) for option, path in presenting(pki, "client").items()
    }
    server = start_server(*serving(pki, client_ca="ca"))
    client = connect(server.address, retry_for=20, **files)
    assert client.pool().code == "OK"

    def restart(*flags):
        server.stop(signal.SIGKILL)
        return start_server("--listen", server.address, *flags)

    # Until its key follows, the new certificate is of no use and the old one serves.
    shutil.copy(pki / "foreign.crt", files["tls_cert"])
    server = restart(*serving(pki, client_ca="ca"))
    assert client.pool().code == "OK"

    shutil.copy(pki / "foreign.key", files["tls_key"])
    shutil.copy(pki / "other-ca.crt", files["tls_ca"])
    restart(*serving(pki, "other-server", client_ca="other-ca"))
    assert client.pool().code == "OK"


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"tls_ca": "absent.crt"}, "absent.crt"),
        ({"tls_ca": "client.key"}, "client.key"),
        ({"tls_cert": "client.crt"}, "together"),
        ({"tls_cert": "client.crt", "tls_key": "foreign.key"}, "foreign.key"),
    ],
)
def test_bad_files_are_refused_when_the_client_is_made(connect, server, pki, files, cause):
    with pytest.raises(RuntimeError, match=cause):
        connect(server.address, **{option: pki / name for option, name in files.items()})
