"""A DNS server on loopback, which gives every name the same IPv4 addresses."""

import contextlib
import socket
import socketserver
import struct
import threading

TYPE_A = b"\0\1"
AUTHORITATIVE_ANSWER = 0x8580
# A pointer to the question's name, type A, class IN, a life of one second, and four bytes of data.
RECORD_HEAD = struct.pack(">HHHIH", 0xC00C, 1, 1, 1, 4)


@contextlib.contextmanager
def name_server(addresses):
    """Yields its own address."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            query, connection = self.request
            question = query[12 : query.index(0, 12) + 5]
            found = addresses if question[-4:-2] == TYPE_A else []
            header = query[:2] + struct.pack(">5H", AUTHORITATIVE_ANSWER, 1, len(found), 0, 0)
            records = b"".join(RECORD_HEAD + socket.inet_aton(address) for address in found)
            connection.sendto(header + question + records, self.client_address)

    with socketserver.UDPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield "{}:{}".format(*server.server_address)
        finally:
            server.shutdown()
