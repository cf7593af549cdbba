"""Just enough HTTP/2 to see what a server grants a new connection, and to leave calls open."""

import socket
import struct
from collections import Counter

from tests.support.server_process import PATIENCE_SECONDS

DATA, HEADERS, RST_STREAM, SETTINGS, PING, WINDOW_UPDATE = 0, 1, 3, 4, 6, 8
ACK, END_HEADERS = 1, 4
INITIAL_WINDOW_SIZE = 4
DEFAULT_WINDOW = 65535


def frame(kind, payload=b"", flags=0, stream=0):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def open_connection(address):
    """Returns the socket, and the windows of the connection and of each stream."""
    host, port = address.rsplit(":", 1)
    connection = socket.create_connection((host, int(port)), PATIENCE_SECONDS)
    windows = {"connection": DEFAULT_WINDOW, "stream": DEFAULT_WINDOW}
    try:
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS))
        with connection.makefile("rb") as incoming:
            # What shares a write with the answer to the first ping comes before the second's.
            for _ in range(2):
                connection.sendall(frame(PING, bytes(8)))
                while _read_frame(incoming, windows) != PING:
                    pass
    except OSError:
        connection.close()
        raise
    return connection, windows


def message(content):
    return struct.pack(">BI", 0, len(content)) + content


def start_calls(connection, path, data, count=1):
    """Sends each call's headers and then `data`, and leaves it open."""
    fields = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "localhost"}
    fields |= {"content-type": "application/grpc", "te": "trailers"}
    block = b"".join(f"\0{len(k):c}{k}{len(v):c}{v}".encode() for k, v in fields.items())
    connection.sendall(frame(SETTINGS, flags=ACK))
    for stream in range(1, 2 * count, 2):
        body = frame(DATA, data, stream=stream) if data else b""
        connection.sendall(frame(HEADERS, block, END_HEADERS, stream) + body)


def await_resets(connection, count):
    """Returns once the server has reset that many of the calls."""
    with connection.makefile("rb") as incoming:
        while count > 0:
            count -= _read_frame(incoming, Counter()) == RST_STREAM


def _read_frame(incoming, windows):
    header = incoming.read(9)
    if len(header) < 9:
        raise ConnectionResetError("the server closed the connection")
    kind, payload = header[3], incoming.read(int.from_bytes(header[:3], "big"))
    if kind == WINDOW_UPDATE:
        windows["connection"] += int.from_bytes(payload, "big")
    elif kind == SETTINGS:
        settings = dict(struct.iter_unpack(">HI", payload))
        windows["stream"] = settings.get(INITIAL_WINDOW_SIZE, windows["stream"])
    return kind
