"""An HTTP server and an S3 server on loopback, which count traffic and misbehave on request."""

import base64
import contextlib
import hashlib
import logging
import os
import re
import socket
import socketserver
import threading
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import quote, unquote

import pytest

LOOPBACK = "127.0.0.1"


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, handler, tls=None):
        super().__init__((LOOPBACK, 0), handler)
        if tls is not None:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://{LOOPBACK}:{self.server_address[1]}"
        self.stopping = threading.Event()
        self._connections = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def process_request(self, request, address):
        self._connections.append(request)
        super().process_request(request, address)

    def handle_error(self, request, address):
        """Clients hang up on purpose."""

    def __exit__(self, *exception):
        self.stopping.set()
        self.shutdown()
        for connection in self._connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()


class WebServer(Server):
    """Serves a folder.

    `faults` yields what goes wrong with each request: None, a status, "drop" (no answer), "cut"
    (half of the body), "stall" (no answer, connection open), "trickle" or "shift" (another range).
    """

    def __init__(self, root, tls=None):
        self.root = Path(root)
        self.ranges = self.lengths = True
        self.listings = False
        self.validator = "ETag"  # or "Last-Modified", or None
        self.login = None  # "user:password"
        self.faults = iter(())
        self.redirects = {}  # from a target to a URL
        self.requests = []  # (target, Range header)
        self.sent = 0  # bytes of bodies
        super().__init__(WebHandler, tls)

    def reset_counts(self):
        self.requests, self.sent = [], 0


class WebHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers["Range"]))
        self.fault = next(server.faults, None)
        path = server.root / unquote(self.path.partition("?")[0]).lstrip("/")
        login = server.login and "Basic " + base64.b64encode(server.login.encode()).decode()
        if self.fault in ("drop", "stall"):
            server.stopping.wait(30 if self.fault == "stall" else 0)
            self.close_connection = True
        elif isinstance(self.fault, int):
            self.answer(self.fault, b"", {"Location": self.path})
        elif login and self.headers["Authorization"] != login:
            self.answer(401)
        elif self.path in server.redirects:
            self.answer(302, b"", {"Location": server.redirects[self.path]})
        elif path.is_dir() and server.listings:
            names = [quote(each.name) + "/" * each.is_dir() for each in path.iterdir()]
            page = "".join(f'<a href="{name}">.</a>' for name in names)
            self.answer(200, page.encode(), {"Content-Type": "text/html"})
        elif path.is_file():
            self._send_file(path)
        else:
            self.answer(404)

    do_HEAD = do_GET

    def _send_file(self, path):
        data, headers = path.read_bytes(), {"Content-Type": "application/octet-stream"}
        if self.server.validator == "ETag":
            headers["ETag"] = f'"{hashlib.md5(data).hexdigest()}"'
        elif self.server.validator:
            headers["Last-Modified"] = formatdate(path.stat().st_mtime, usegmt=True)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        if not (wanted and self.server.ranges):
            return self.answer(200, data, headers)
        first, last = int(wanted[1]) + (self.fault == "shift"), min(int(wanted[2]), len(data) - 1)
        if first >= len(data):
            return self.answer(416, b"", {"Content-Range": f"bytes */{len(data)}"})
        headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
        return self.answer(206, data[first : last + 1], headers)

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        if self.server.lengths:
            self.send_header("Content-Length", str(len(body)))
        else:
            self.send_header("Transfer-Encoding", "chunked")
            body = (b"%x\r\n%b\r\n" % (len(body), body) if body else b"") + b"0\r\n\r\n"
        self.end_headers()
        if self.command == "HEAD":
            return
        if self.fault == "cut":
            body, self.close_connection = body[: len(body) // 2], True
        self.server.sent += len(body)
        while self.fault == "trickle" and body and not self.server.stopping.wait(0.02):
            self.wfile.write(body[:1])
            body = body[1:]
        self.wfile.write(body)


class Relay(Server):
    """Passes connections on to a port. `cuts` yields after how many bytes each answer breaks."""

    def __init__(self, port):
        self.port = port
        self.cuts = iter(())
        self.broken = self.sent = 0
        super().__init__(_RelayHandler)


class _RelayHandler(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection((LOOPBACK, self.server.port)) as behind:
            self.left = None
            threading.Thread(target=self._pass_requests, args=(behind,), daemon=True).start()
            while data := behind.recv(1 << 16):
                if self.left is not None and len(data) > self.left:
                    self.request.sendall(data[: self.left])
                    self.server.broken += 1
                    break
                self.left = self.left and self.left - len(data)
                self.server.sent += len(data)
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)

    def _pass_requests(self, behind):
        with contextlib.suppress(OSError):
            while data := self.request.recv(1 << 16):
                if data.startswith(b"GET"):
                    self.left = next(self.server.cuts, None)
                behind.sendall(data)
            behind.shutdown(socket.SHUT_RDWR)


class Bucket:
    def __init__(self, client, name, relay):
        self.client, self.name, self.relay = client, name, relay
        self.url = f"s3://{name}"
        client.create_bucket(Bucket=name)

    def put(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)
        return f"{self.url}/{key}"

    def put_folder(self, folder, prefix):
        for path in filter(Path.is_file, folder.rglob("*")):
            self.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())
        return f"{self.url}/{prefix}"


def keep_to_loopback(monkeypatch, endpoint=None):
    """No proxy, no real credentials and no metadata service: only `endpoint` can be reached."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(
            ("AWS_", "FSSPEC_", "HF_", "HUGGING")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setattr("fsspec.config.conf", {})
    settings = {
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "HF_HOME": os.devnull,
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        **({"AWS_ENDPOINT_URL": endpoint, "HF_ENDPOINT": endpoint} if endpoint else {}),
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def web(tmp_path, monkeypatch):
    """A `WebServer` of an empty folder, `web.root`. Pauses between attempts are left out."""
    monkeypatch.setattr("framefeed.sources.remote.policy._FIRST_PAUSE", 0)
    (tmp_path / "served").mkdir()
    with WebServer(tmp_path / "served") as server:
        keep_to_loopback(monkeypatch, server.url)
        yield server


@pytest.fixture(scope="module")
def moto_relay():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer(LOOPBACK, 0, verbose=False)
    server.start()
    with Relay(server.get_host_and_port()[1]) as relay:
        yield relay
    server.stop()


@pytest.fixture
def bucket(moto_relay, monkeypatch):
    """An empty `Bucket`, which the library reaches through `bucket.relay`."""
    import boto3

    monkeypatch.setattr("framefeed.sources.remote.policy._FIRST_PAUSE", 0)
    keep_to_loopback(monkeypatch, moto_relay.url)
    moto_relay.cuts, moto_relay.broken, moto_relay.sent = iter(()), 0, 0
    if not hasattr(moto_relay, "client"):  # making one is slow
        endpoint = f"http://{LOOPBACK}:{moto_relay.port}"
        moto_relay.client = boto3.Session().client("s3", endpoint_url=endpoint)
    return Bucket(moto_relay.client, f"bucket-{os.urandom(4).hex()}", moto_relay)
