"""A proxy on loopback in front of the stack's Airflow, which a test makes misbehave."""

import contextlib
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


class Proxy(ThreadingHTTPServer):
    """`interfere(path, headers)` gives a status, a body and headers, or None to pass it on."""

    def __init__(self, target, interfere, prefix, delay):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.airflow = httpx.Client(base_url=target, trust_env=False, timeout=60)
        self.interfere, self.prefix, self.delay = interfere, prefix, delay
        self.requests, self.open_requests, self.most_at_once = [], [], 0


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        proxy = self.server
        proxy.requests.append((self.command, self.path, dict(self.headers)))
        proxy.open_requests.append(self)
        proxy.most_at_once = max(proxy.most_at_once, len(proxy.open_requests))
        time.sleep(proxy.delay)
        status, body, headers = proxy.interfere(self.path, self.headers) or self._pass_on()
        proxy.open_requests.remove(self)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    do_POST = do_GET

    def _pass_on(self):
        if not self.path.startswith(self.server.prefix):
            return 404, "<html>Not found</html>", {}
        names = ("Authorization", "Content-Type", "Accept")
        response = self.server.airflow.request(
            self.command,
            self.path.removeprefix(self.server.prefix),
            headers={name: self.headers[name] for name in names if name in self.headers},
            content=self.rfile.read(int(self.headers.get("Content-Length", 0))),
        )
        return response.status_code, response.text, {}

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def proxy(target, interfere=lambda *_: None, *, prefix="", delay=0, certificate=None):
    with Proxy(target, interfere, prefix, delay) as server:
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"http{'s' if certificate else ''}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
