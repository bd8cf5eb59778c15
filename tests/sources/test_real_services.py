"""What real services do that a plain web server does not: redirects, TLS, proxies and limits."""

import datetime
import ipaddress
import itertools
import os
import random
import select
import socket
import socketserver
import ssl
import subprocess
import sys
from urllib.parse import urlsplit

import fsspec
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from fsspec.asyn import AsyncFileSystem
from fsspec.implementations.memory import MemoryFileSystem

import framefeed as ff
from framefeed.sources import as_source, glob_urls, redact
from tests.sources.remote_servers import LOOPBACK, Server, WebServer

DATA = random.Random(0).randbytes(300_000)
OFFSETS = (200_000, 0, 100_000)


@pytest.fixture
def url(web):
    (web.root / "data.bin").write_bytes(DATA)
    return f"{web.url}/data.bin"


def reads_right(source):
    return all(source.read(at, 9) == DATA[at : at + 9] for at in OFFSETS)


def test_a_redirect_keeps_its_escapes_and_is_followed_once(web, url):
    signed = "/data.bin?name=a%2Fb%27c%7E%3B&Signature=x%3D"
    web.redirects = {"/latest": signed}

    assert reads_right(as_source(f"{web.url}/latest"))
    assert [target for target, _ in web.requests] == ["/latest", signed, signed, signed]


def test_a_redirect_is_followed_again_once_its_target_expires_or_the_url_is_opened_anew(web, url):
    web.redirects = {"/latest": "/data.bin"}
    source = as_source(f"{web.url}/latest")
    source.read(250_000, 1)
    web.faults = iter([403])
    assert reads_right(source)

    (web.root / "new.bin").write_bytes(b"new")
    web.redirects = {"/latest": "/new.bin"}
    assert source.copy().read(0, 9) == b"new"


def test_a_login_follows_a_redirect_only_within_its_server(web, url):
    with WebServer(web.root) as other:
        web.login = other.login = "me:pw"
        web.redirects = {"/near": url, "/far": f"{other.url}/data.bin"}
        assert reads_right(as_source(f"{web.url}/near".replace("//", "//me:pw@")))

        fsspec.config.conf["http"] = {"headers": {"Authorization": "Basic bWU6cHc="}}
        assert reads_right(as_source(f"{web.url}/near"))
        with pytest.raises(ff.SourceError, match="denied"):
            as_source(f"{web.url}/far").read(0, 1)


def test_throttling_does_not_use_up_the_retries(web, url, monkeypatch):
    monkeypatch.setenv("FRAMEFEED_REMOTE_RETRIES", "0")
    web.faults = iter([429] * 10)
    assert reads_right(as_source(url))

    web.faults = itertools.repeat(429)
    with pytest.raises(ff.RateLimitError, match="429"):
        as_source(url).read(0, 1)


class Proxy(Server):
    """Passes plain requests and CONNECT on to one port of this machine, and notes their methods."""

    def __init__(self, port):
        self.port, self.methods = port, []
        super().__init__(_ProxyHandler)


class _ProxyHandler(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection((LOOPBACK, self.server.port)) as behind:
            ends = {self.request: behind, behind: self.request}
            while data := (end := select.select(list(ends), [], [])[0][0]).recv(1 << 16):
                if data.startswith((b"CONNECT ", b"GET http:", b"HEAD http:")):
                    method, target, rest = data.split(b" ", 2)
                    self.server.methods.append(method.decode())
                    if method == b"CONNECT":
                        end.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                        continue
                    data = b" ".join([method, urlsplit(target).path, rest])
                ends[end].sendall(data)


def test_ranges_and_listings_go_through_the_proxy_unless_it_is_bypassed(web, url, monkeypatch):
    web.listings = True
    with Proxy(web.server_address[1]) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        assert reads_right(as_source(url))
        assert glob_urls(f"{web.url}/*.bin") == [url]
        assert len(proxy.methods) == len(web.requests)

        proxy.methods.clear()
        monkeypatch.setenv("NO_PROXY", LOOPBACK)
        assert reads_right(as_source(url))
        assert proxy.methods == []


@pytest.fixture
def secure(web, url, tmp_path):
    """The same files over HTTPS, with a certificate of its own in `secure.certificate`."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(LOOPBACK))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (tmp_path / "public.pem").write_bytes(certificate.public_bytes(pem))
    (tmp_path / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "public.pem", tmp_path / "key.pem")
    with WebServer(web.root, tls) as server:
        server.certificate = str(tmp_path / "public.pem")
        yield server


def test_an_unknown_certificate_is_refused_with_a_way_out(secure):
    with pytest.raises(ff.SourceError, match=r"certificate is refused.*SSL_CERT_FILE"):
        as_source(f"{secure.url}/data.bin").read(0, 1)
    assert secure.requests == []


READ_OVER_TLS = """
import os, sys
from framefeed.sources import as_source
url, proxy = sys.argv[1:]
direct = as_source(url).read(7, 9)
os.environ["HTTPS_PROXY"] = proxy
print(direct.hex(), as_source(url).read(7, 9).hex())
"""


@pytest.mark.slow
def test_https_with_a_trusted_certificate_directly_and_through_a_proxy(secure):
    with Proxy(secure.server_address[1]) as proxy:
        command = [sys.executable, "-c", READ_OVER_TLS, f"{secure.url}/data.bin", proxy.url]
        environment = os.environ | {"SSL_CERT_FILE": secure.certificate}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100)

    assert done.stdout.split() == [DATA[7:16].hex()] * 2, done.stderr
    assert proxy.methods == ["CONNECT"]


@pytest.mark.parametrize("scheme", ["abfs", "abfss", "az", "wasbs"])
def test_an_azure_container_is_no_secret(scheme):
    url = f"{scheme}://train@account.dfs.core.windows.net/a.mp4"

    assert redact(url) == url
    assert redact(f"{url}?sig=secret") == f"{url}?***"
    assert "secret" not in redact(url.replace("train", "me:secret"))


def test_a_file_system_is_made_once(web, tmp_path):
    made = []

    class Counted(MemoryFileSystem):
        protocol = "counted"

        def __init__(self):
            super().__init__()
            made.append(self)

        @classmethod
        def _strip_protocol(cls, path):
            return MemoryFileSystem._strip_protocol(path.removeprefix("counted://"))

    fsspec.register_implementation("counted", Counted, clobber=True)
    for name in "ab":
        fsspec.filesystem("memory").pipe(f"/{tmp_path.name}/{name}", DATA)
        assert reads_right(as_source(f"counted://{tmp_path.name}/{name}"))
    assert len(made) == 1


class GoogleStorage(AsyncFileSystem):
    """The calls of gcsfs that are used, over one file of which only the last generation exists."""

    protocol = ("gs", "double")
    generations, calls = [], []

    async def _info(self, path):
        self.calls.append("info")
        number, size = len(self.generations), len(self.generations[-1])
        return {"type": "file", "size": size, "etag": f"tag{number}", "generation": str(number)}

    def url(self, path):
        return f"{path}?alt=media"

    async def _call(self, method, url, headers):
        self.calls.append(method)
        if not url.endswith(f"&generation={len(self.generations)}"):
            raise FileNotFoundError
        first, last = map(int, headers["Range"].removeprefix("bytes=").split("-"))
        return {}, self.generations[-1][first : last + 1]


def test_googles_storage_is_read_by_generation(web):
    GoogleStorage.generations, GoogleStorage.calls = [DATA], []
    fsspec.register_implementation("double", GoogleStorage, clobber=True)
    source = as_source("double://bucket/a")

    assert reads_right(source)
    assert GoogleStorage.calls == ["info", "GET", "GET", "GET"]

    GoogleStorage.generations.append(DATA[::-1])
    with pytest.raises(ff.SourceError, match="has changed"):
        source.read(50_000, 9)
    assert source.copy().read(0, 9) == DATA[::-1][:9]
