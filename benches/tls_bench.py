"""A TLS server on loopback, and its client. Each stays until its input closes.

tls_bench.py serve CERTIFICATE KEY          prints its port
tls_bench.py request|event|download PORT N  prints milliseconds as JSON
"""

from __future__ import annotations

import http.client
import json
import os
import ssl
import sys
import threading
import time
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BLOCK = 256 << 10


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        _, job, count = self.path.split("/")
        self.send_response(200 if self.headers["Authorization"] == os.environ["KEY"] else 401)
        if job == "event":
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for _ in range(int(count)):
                time.sleep(0.002)
                self.wfile.write(b"15\r\n%20d\n\r\n" % time.monotonic_ns())
            self.wfile.write(b"0\r\n\r\n")
            return
        size, block = (int(count), os.urandom(BLOCK)) if job == "download" else (0, b"")
        self.send_header("Content-Length", str(size))
        self.end_headers()
        for start in range(0, size, BLOCK):
            self.wfile.write(block[: size - start])

    def log_message(self, *_: object) -> None:
        pass


def serve(certificate: str, key: str) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Request)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)


def measure(job: str, port: int, count: int) -> list[float]:
    proxy = urllib.parse.urlsplit(os.environ.get("https_proxy", ""))
    connection = http.client.HTTPSConnection("127.0.0.1", proxy.port or port)
    if proxy.port:
        connection.set_tunnel("127.0.0.1", port)
    connection.connect()
    times, buffer = [], bytearray(BLOCK)
    for _ in range(count if job == "request" else 1):
        start = time.monotonic_ns()
        connection.request("GET", f"/{job}/{count}", headers={"Authorization": os.environ["KEY"]})
        response = connection.getresponse()
        if response.status != 200:
            sys.exit("the server did not get the key")
        if job == "event":
            return [(time.monotonic_ns() - int(line)) / 1e6 for line in response]
        while response.readinto(buffer):
            pass
        if response.length:
            sys.exit("the download was cut short")
        times.append((time.monotonic_ns() - start) / 1e6)
    return times


if sys.argv[1] == "serve":
    serve(*sys.argv[2:])
else:
    print(json.dumps(measure(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))), flush=True)
sys.stdin.read()
