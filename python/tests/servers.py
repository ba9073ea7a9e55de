"""Servers on loopback that stand for hosts on the internet."""

import contextlib
import socket
import socketserver
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def make_certificate(directory, names):
    """Makes a CA and a certificate from it. Returns the CA's file and a server's context."""
    directory.mkdir()
    new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]
    ca = ["-subj", "/CN=test CA", "-keyout", "ca.key", "-out", "ca.pem", "-addext", "keyUsage=keyCertSign"]
    leaf = ["-subj", "/CN=test server", "-keyout", "key", "-out", "cert", "-CA", "ca.pem", "-CAkey", "ca.key"]
    alternatives = "subjectAltName=IP:127.0.0.1," + ",".join(f"DNS:{name}" for name in names)
    for args in (ca, [*leaf, "-addext", alternatives, "-addext", "basicConstraints=CA:FALSE"]):
        subprocess.run([*new, *args], cwd=directory, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(directory / "cert", directory / "key")
    return directory / "ca.pem", context


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        self.body = self.read_body()
        self.server.requests.append(self)
        self.server.seen.append((self.headers, self.path))
        self.server.answer(self)

    do_GET = do_HEAD = do_POST = do_PUT = serve

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, body="", status=200, headers=None):
        body = body.encode() if isinstance(body, str) else body
        self.start(status, {"Content-Length": len(body), **(headers or {})})
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def stream(self, parts):
        self.start(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for part in parts:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


class Running:
    daemon_threads = True

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        self.port = self.server_address[1]
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Server(Running, ThreadingHTTPServer):
    """Speaks TLS if it has a `context`. `seen` has each request's headers and path, and `answer` replies."""

    def __init__(self, context=None):
        super().__init__(("127.0.0.1", 0), Request)
        self.context, self.seen, self.requests = context, [], []
        self.answer = lambda request: request.reply("fine")

    def finish_request(self, connection, address):
        with contextlib.suppress(OSError):
            stream = self.context.wrap_socket(connection, server_side=True) if self.context else connection
            with stream:
                super().finish_request(stream, address)

    def values_of(self, header):
        return [headers[header] for headers, _ in self.seen]


class Tunnel(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        method, target, _ = self.rfile.readline().decode().split()
        while self.rfile.readline().strip():
            pass
        self.server.targets.append(target)
        if method != "CONNECT":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
            return
        with socket.create_connection(("127.0.0.1", self.server.server_port)) as server:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            back = threading.Thread(target=copy, args=(server, self.connection), daemon=True)
            back.start()
            copy(self.connection, server)
            back.join()


def copy(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


class Upstream(Running, socketserver.ThreadingTCPServer):
    """The caller's own proxy. It leads every host to one server, so no name is ever resolved."""

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), Tunnel)
        self.server_port, self.targets = server.port, []


@contextlib.contextmanager
def internet(directory, names, monkeypatch):
    """A TLS server that has these names for any sandbox with a proxy."""
    ca, context = make_certificate(directory, names)
    with Server(context) as server, Upstream(server) as upstream:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{upstream.port}")
        monkeypatch.setenv("no_proxy", "localhost,127.0.0.1")
        monkeypatch.setenv("SSL_CERT_FILE", str(ca))
        server.ca, server.targets = ca, upstream.targets
        yield server
