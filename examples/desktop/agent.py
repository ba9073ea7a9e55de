#!/usr/bin/env python3
"""A stand-in agent: serves one page on the Unix socket $AGENT_SOCKET, to clients that know $AGENT_TOKEN."""

import hmac
import os
import socketserver
from http import HTTPStatus
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

PAGE = b"""<!doctype html>
<title>Agent</title>
<body style="margin: 4em; background: #14532d; color: white; font: 24px sans-serif">
<h1>Connected to the agent</h1>
<p>This window can reach the agent, and nothing else.</p>
"""
REFUSAL = b"<!doctype html><title>Refused</title><h1>The token is missing or wrong</h1>\n"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        token = os.environ["AGENT_TOKEN"]
        is_known = hmac.compare_digest(self.offered_token().encode(), token.encode())
        body = PAGE if is_known else REFUSAL
        self.send_response(HTTPStatus.OK if is_known else HTTPStatus.UNAUTHORIZED)
        if is_known:
            self.send_header("Set-Cookie", f"token={token}; HttpOnly; SameSite=Strict; Path=/")
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def offered_token(self) -> str:
        """An app sends a header. A browser brings the token in its first URL, and in a cookie from then on."""
        if header := self.headers.get("Authorization"):
            return header.removeprefix("Bearer ")
        if query := parse_qs(urlsplit(self.path).query).get("token"):
            return query[0]
        cookie = SimpleCookie(self.headers.get("Cookie", "")).get("token")
        return cookie.value if cookie else ""

    def log_message(self, format: str, *args: object) -> None:
        """Logs nothing, since a request line may hold the token."""


class Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True


if __name__ == "__main__":
    with Server(os.environ["AGENT_SOCKET"], Handler) as server:
        server.serve_forever()
