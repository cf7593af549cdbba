"""The channels to a target's servers."""

import ipaddress
import itertools
import json
import os
import random
import re
import ssl
import threading
from pathlib import Path
from typing import Any, TypeAlias

import grpc

FilePath: TypeAlias = str | os.PathLike[str]

_CHANNEL_OPTIONS = [
    ("grpc.service_config", json.dumps({"loadBalancingConfig": [{"round_robin": {}}]})),
    ("grpc.max_receive_message_length", -1),
    # Retries are ours, so gRPC need not keep what it has sent.
    ("grpc.enable_retries", 0),
    # A restarted or added server gets calls within seconds, and a silent one holds none for long.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.min_reconnect_backoff_ms", 4000),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    # A call with no deadline must not wait for ever on a server whose machine is gone.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),  # Newer gRPC reads this one instead.
    ("grpc.http2.max_pings_without_data", 0),
    # Otherwise a new client inherits the backoff of any other with the same target.
    ("grpc.use_local_subchannel_pool", 1),
]

# The process that first opened a channel. A fork inherits the value, and gRPC's broken state.
_grpc_pid: int | None = None


def _refuse_fork() -> None:
    global _grpc_pid
    _grpc_pid = _grpc_pid or os.getpid()
    if _grpc_pid != os.getpid():
        raise RuntimeError(
            "grpcio is not safe in a fork of a process that has used it. Start workers with "
            "spawn, as in DataLoader(..., multiprocessing_context='spawn'), or make no call "
            "before forking."
        )


def _is_local(target: str) -> bool:
    """Whether a gRPC target names this machine, which to a proxy would mean the proxy's own."""
    if target.startswith(("unix:", "unix-abstract:")):
        return True
    address = re.sub("^(dns|ipv4|ipv6):(//[^/]*)?/?", "", target).partition(",")[0]
    host = re.sub(r":\d+$", "", address).strip("[].").lower()
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".endswith(".localhost")
    ip = getattr(ip, "ipv4_mapped", None) or ip
    return ip.is_loopback or ip.is_unspecified


def _check_tls(ca: Any, key: Any, cert: Any) -> None:
    """Raises ValueError for files that gRPC would only report as a failed connection."""
    if (cert is None) != (key is None):
        raise ValueError("tls_cert and tls_key must be given together")
    context, files = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), f"tls_ca {ca}"
    try:
        if ca is not None:
            context.load_verify_locations(ca)
        if cert is not None:
            files = f"tls_cert {cert} with tls_key {key}"
            # Without a password, OpenSSL would prompt for that of an encrypted key.
            context.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise ValueError(f"cannot use {files}: {error}") from None


class Replicas:
    """One channel for each part of the target `A,B`, opened on first use. Safe across threads."""

    def __init__(self, target: str, tls_files: list[Any]) -> None:
        """`tls_files` is empty, or the paths in the order of `grpc.ssl_channel_credentials`."""
        # gRPC's own address lists hold commas too.
        parts = [target] if target.startswith(("ipv4:", "ipv6:")) else target.split(",")
        self.target, self.targets = target, [part.strip() for part in parts]
        if not all(self.targets):
            raise ValueError(f"target is {target!r}, but must be an address or a list such as A,B")
        if tls_files:
            _check_tls(*tls_files)
        self.tls_files = tls_files
        self._lock = threading.Lock()
        self._channels: list[grpc.Channel] = []
        self._pems: list[bytes | None] = []
        self.times_closed = 0
        # Processes that make one call each must not all pick the first replica.
        self.turns = itertools.count(random.randrange(len(parts)))

    def channel(self, index: int) -> Any:
        _refuse_fork()
        with self._lock:
            if self._reload_tls() or not self._channels:
                # Calls in flight keep the old channels, which close when the last one ends.
                self._channels = list(map(self._open, self.targets))
            return self._channels[index]

    def close(self) -> None:
        # In a fork the channels are the parent's.
        if _grpc_pid != os.getpid():
            return
        with self._lock:
            channels, self._channels = self._channels, []
            self.times_closed += 1
        for channel in channels:
            channel.close()

    def _open(self, target: str) -> grpc.Channel:
        options = [*_CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(not _is_local(target)))]
        if not self.tls_files:
            return grpc.insecure_channel(target, options)
        credentials = grpc.ssl_channel_credentials(*self._pems)
        return grpc.secure_channel(target, credentials, options)

    def _reload_tls(self) -> bool:
        """Returns whether the files have changed. Those caught half replaced are passed over."""
        try:
            pems = [path and Path(path).read_bytes() for path in self.tls_files]
            if pems == self._pems:
                return False
            _check_tls(*self.tls_files)
        except (OSError, ValueError):
            if self._pems:
                return False
            raise
        self._pems = pems
        return True
