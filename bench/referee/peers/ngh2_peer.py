"""Send COUNT notifications to the referee with ngh2 alone: COUNT PORT CERT PAYLOAD PLATFORM.

It has no event loop, database or queue, and does not match replies to devices. So it shows what the
library and TLS cost by themselves. Its requests have the same headers as geventpush's.
"""

import gc
import json
import socket
import ssl
import sys
import time
from collections import deque
from pathlib import Path

import ngh2

CONNECTIONS, BURST = 128, 100


def apns_request(authority, payload):
    headers = (
        (b":path", b"/3/device/" + b"0123456789abcdef" * 4),
        *((b":method", b"POST"), (b":scheme", b"https"), (b":authority", authority)),
        (b"apns-topic", b"com.example.app"),
        (b"apns-push-type", b"alert"),
        (b"apns-priority", b"10"),
        (b"apns-collapse-id", b"0123456789abcdef"),
        (b"authorization", b"bearer " + b"t" * 200),
    )
    return headers, payload


def fcm_request(authority, payload):
    headers = (
        *((b":method", b"POST"), (b":scheme", b"https"), (b":authority", authority)),
        (b":path", b"/v1/projects/example/messages:send"),
        (b"authorization", b"Bearer " + b"t" * 200),
        (b"content-type", b"application/json"),
        (b"x-goog-api-format-version", b"2"),
    )
    return headers, b'{"message":{"token":"%b","data":%b}}' % (b"t" * 157, payload)


def connect(port, context):
    plain = socket.create_connection(("localhost", port), timeout=60)
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    h2 = ngh2.Connection(ngh2.Role.CLIENT)
    h2.initiate_connection()
    h2.set_local_window_size(2**24)
    return context.wrap_socket(plain, server_hostname="localhost"), h2


def await_replies(wire, h2, count):
    while count:
        h2.receive_data(wire.recv(65536) or sys.exit("The referee hung up."))
        count -= list(map(type, h2.events())).count(ngh2.StreamClosed)


def main(count, port, cert, payload, platform):
    context = ssl.create_default_context(cafile=cert)
    context.set_alpn_protocols(["h2"])
    request = apns_request if platform == "apns" else fcm_request
    headers, body = request(b"localhost:%d" % port, payload)
    turns = deque((*connect(port, context), 0) for _ in range(CONNECTIONS))
    began, unsent = time.perf_counter(), count
    while turns:
        wire, h2, in_flight = turns.popleft()
        await_replies(wire, h2, in_flight)
        if burst := min(BURST, unsent):
            for _ in range(burst):
                h2.send_data(h2.send_request(headers), body, end_stream=True)
            wire.sendall(h2.data_to_send())
            unsent -= burst
            turns.append((wire, h2, burst))
    print(json.dumps({"peer": "ngh2", "per_s": round(count / (time.perf_counter() - began))}))


gc.disable()
main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], Path(sys.argv[4]).read_bytes(), sys.argv[5])
