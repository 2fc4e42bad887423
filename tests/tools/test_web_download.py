"""Other addresses are judged by pure functions only. Every connection here goes to the test's own server."""

import gzip
import itertools
import ssl
import threading
from ipaddress import ip_address

import pytest

from roundtable.tools.protocol import ToolError
from roundtable.tools.web import download as downloading
from roundtable.tools.web import guard
from roundtable.tools.web.download import download
from tests.support.certificates import certificate_and_key
from tests.support.web_server import Page, WebServer, redirect

LOOPBACK = ["127.0.0.1"]


@pytest.fixture(autouse=True)
def lookups(monkeypatch):
    """Every name resolves to loopback. Lists the names that were asked for."""
    asked = []

    async def resolve(host):
        asked.append(host)
        return [ip_address("127.0.0.1")]

    monkeypatch.setattr(guard, "resolve", resolve)
    return asked


@pytest.fixture
def site():
    with WebServer({"/": "home"}) as site:
        yield site


@pytest.fixture
def secure_site(tmp_path, monkeypatch):
    """Has a trusted certificate for site.test."""
    (file := tmp_path / "site.pem").write_bytes(certificate_and_key("site.test"))
    monkeypatch.setenv("SSL_CERT_FILE", str(file))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(file)
    with WebServer({"/": "secure"}, tls) as site:
        yield site


def test_only_global_addresses_are_public():
    refused = """0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 168.63.129.16 169.254.1.1 172.16.0.1 192.0.0.100
        192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1
        ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2001::1 2001:db8::1 2002:7f00:1:: 3fff::1 fd00::1
        fe80::1%eth0 fec0::1 ff0e::1"""
    public = "8.8.8.8 172.32.0.1 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::8.8.8.8 2002:808:808::"
    addresses = [*refused.split(), *public.split()]
    assert [text for text in addresses if guard.is_public(ip_address(text))] == public.split()


@pytest.mark.parametrize(
    ("host", "address", "entry", "permitted"),
    [
        ("wiki.test", "10.1.2.3", "10.0.0.0/8", True),
        ("wiki.test", "::ffff:10.1.2.3", "10.1.2.3", True),
        ("wiki.test", "fd00::1", "fd00::/8", True),
        ("wiki.test.", "10.1.2.3", "Wiki.Test", True),
        ("xn--bcher-kva.test", "10.1.2.3", "bücher.test", True),
        ("wiki.test", "192.168.0.1", "10.0.0.0/8", False),
        ("a.wiki.test", "10.1.2.3", "wiki.test", False),
        ("10.1.2.3.test", "127.0.0.1", "10.1.2.3", False),
    ],
)
def test_allow_hosts_takes_names_addresses_and_networks(host, address, entry, permitted):
    assert guard.permits(host, ip_address(address), [entry]) is permitted


async def test_one_private_address_among_public_ones_refuses_the_host(monkeypatch):
    async def resolve(_):
        return [ip_address("8.8.8.8"), ip_address("10.0.0.1")]

    monkeypatch.setattr(guard, "resolve", resolve)
    with pytest.raises(ToolError, match="Refused"):
        await guard.checked_addresses("mixed.test", [])


@pytest.mark.parametrize("host", ["127.0.0.1", "127.1", "2130706433", "0x7f.1", "0177.1", "[::ffff:7f00:1]"])
async def test_loopback_is_refused_in_any_spelling(site, lookups, host):
    with pytest.raises(ToolError, match="Refused"):
        await download(f"http://{host}:{site.port}/")
    assert site.requests == lookups == []


async def test_a_name_is_judged_by_its_address(site):
    with pytest.raises(ToolError, match=r"Refused: site\.test"):
        await download(f"http://site.test:{site.port}/")
    assert site.requests == []


async def test_it_connects_to_the_checked_address_under_the_urls_name(site, lookups, monkeypatch):
    with WebServer() as proxy:
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, proxy.url)
        monkeypatch.setenv("no_proxy", "")
        found = await download(f"http://site.test:{site.port}/?a=b#c", ["site.test"])
    assert found == (b"home", "text/html; charset=utf-8")
    assert [(seen.headers["host"], seen.query) for seen in site.requests] == [(f"site.test:{site.port}", {"a": "b"})]
    assert lookups == ["site.test"]


async def test_the_certificate_is_checked_for_each_name(secure_site):
    assert (await download(f"https://site.test:{secure_site.port}/", LOOPBACK))[0] == b"secure"
    secure_site.pages["/away"] = redirect(f"https://other.test:{secure_site.port}/")
    with pytest.raises(ToolError, match="CERTIFICATE_VERIFY_FAILED"):
        await download(f"https://site.test:{secure_site.port}/away", LOOPBACK)


async def test_each_redirect_is_checked(site):
    site.pages |= {"/a/near": redirect("../"), "/away": redirect(site.url)}
    assert (await download(f"http://site.test:{site.port}/a/near", ["site.test"]))[0] == b"home"
    with pytest.raises(ToolError, match=r"Refused: 127\.0\.0\.1"):
        await download(f"http://site.test:{site.port}/away", ["site.test"])
    assert site.requests[-1].path == "/away"


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("file:///notes.txt", "http://"),
        ("ftp://127.0.0.1:{}/", "http://"),
        ("http://me:hunter2@127.0.0.1:{}/", "login"),
        ("http://127.0.0.1:99999/", "not valid"),
        ("http://[::1/", "not valid"),
    ],
)
async def test_a_bad_url_is_refused_even_as_a_redirect(site, url, reason):
    site.pages["/away"] = redirect(url.format(site.port))
    for start in (url.format(site.port), site.url + "/away"):
        with pytest.raises(ToolError, match=reason) as refusal:
            await download(start, LOOPBACK)
        assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("page", "reason"),
    [
        (Page(status=404), "status 404"),
        (redirect("/"), "redirects more than 5"),
        (Page(headers={"Content-Length": "10001"}), "larger than"),
        (Page(itertools.repeat(b"x" * 1000)), "larger than"),
        (Page(gzip.compress(b"x" * 10_001), headers={"Content-Encoding": "gzip"}), "larger than"),
        (
            Page(gzip.compress(gzip.compress(b"x")), headers={"Content-Encoding": "gzip, gzip"}),
            "more than once",
        ),
        (Page(b"not gzip", headers={"Content-Encoding": "gzip"}), "failed"),
        (Page(b"cut", headers={"Content-Length": "100"}), "failed"),
    ],
)
async def test_a_bad_response_is_an_error(site, monkeypatch, page, reason):
    monkeypatch.setattr(downloading, "MAX_BYTES", 10_000)
    site.pages["/"] = page
    with pytest.raises(ToolError, match=reason):
        await download(site.url, LOOPBACK)


async def test_compressed_content_is_unpacked(site):
    site.pages["/"] = Page(gzip.compress(b"text"), headers={"Content-Encoding": "gzip"})
    assert await download(site.url, LOOPBACK) == (b"text", None)


async def test_a_slow_drip_runs_out_of_time(site, monkeypatch):
    monkeypatch.setattr(downloading, "MAX_SECONDS", 0.2)
    site.pages["/"] = Page(b"x" for _ in iter(lambda: threading.Event().wait(0.01), True))
    with pytest.raises(ToolError, match="took more than"):
        await download(site.url, LOOPBACK)
