"""Look-ups are stubbed, and every server is this file's own, on loopback."""

import gzip
import os
import socket
import ssl

import anyio
import pytest
import trustme
from aiohttp import web as http
from aiohttp.test_utils import RawTestServer

from retinue_protocol.arguments import ToolError
from retinue_workers.tools import addresses, web
from retinue_workers.tools.addresses import checked_addresses
from retinue_workers.tools.web import web_extract, web_search
from support.bench import Hand


@pytest.fixture(autouse=True)
def names(monkeypatch):
    for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(variable)
    names = {"site.test": ["127.0.0.1"], "inner.test": ["127.0.0.1"]}

    async def look_up(host):
        return names.get(host) or [found[4][0] for found in socket.getaddrinfo(host, 0, flags=socket.AI_NUMERICHOST)]

    monkeypatch.setattr(addresses, "look_up", look_up)
    return names


@pytest.fixture
async def serve():
    servers = []

    async def serve(answer, **options):
        async def handle(request):
            server.requests.append((request, await request.read()))
            response = answer(request)
            return response if isinstance(response, http.StreamResponse) else await response

        server = RawTestServer(handle, host="127.0.0.1")
        server.requests = []
        await server.start_server(**options)
        server.url = f"http://site.test:{server.port}"
        servers.append(server)
        return server

    yield serve
    for server in servers:
        await server.close()


def page(body, kind="text/plain", **headers):
    return lambda request: http.Response(body=body, headers={"Content-Type": kind} | headers)


def redirect(location):
    return lambda request: http.Response(status=302, headers={"Location": location})


async def extract(*urls, allow=("site.test",), **arguments):
    return await Hand("/", web={"allow_hosts": allow}).use(web_extract, urls=list(urls), **arguments)


async def search(backend, url, query="a&b c", **arguments):
    hand = Hand("/", web={"search_backend": backend, "search_url": url, "search_key": "sesame"})
    return await hand.text(web_search, query=query, **arguments)


async def test_html_becomes_markdown_with_whole_links_in_its_declared_encoding(serve):
    html = """<meta charset=windows-1251><title>Мир</title><script>no()</script><nav>menu</nav><h1>Top</h1>
        <p>snake_case <a href="../b">link</a> <a href="http://[">broken</a><img alt=dot src="data:image/png,AAAA"></p>
        <pre>x  = 1</pre>"""
    site = await serve(page(html.encode("cp1251"), "text/html"))
    assert (await extract(f"{site.url}/a/c")).text.split("\n\n") == [
        f"Source: {site.url}/a/c",
        "Title: Мир",
        "# Top",
        f"snake_case [link]({site.url}/b) broken![dot]()",
        "```\nx  = 1\n```",
    ]


async def test_tags_that_are_never_closed(serve):
    site = await serve(page(b"<p>word" * 1500, "text/html"))
    assert (await extract(site.url)).text.count("word") == 1500


async def test_items_cells_and_rows_need_no_end_tags(serve):
    html = b"<table><thead><tr><th>a<th>b<tbody><tr><td>1<td>2<tr><td>3<td>4</table><ul><li>x<ul><li>y</ul><li>z</ul>"
    site = await serve(page(html, "text/html"))
    assert (await extract(site.url)).text.endswith("| a | b |\n| --- | --- |\n| 1 | 2 |\n| 3 | 4 |\n\n- x\n  - y\n- z")


async def test_one_bad_page_spoils_no_other_and_order_is_kept(serve):
    good, pdf = await serve(page(b"<b>plain</b>")), await serve(page(b"%PDF", "application/pdf"))
    missing, loop = await serve(lambda request: http.Response(status=404)), await serve(redirect("/"))
    outcome = await extract(pdf.url, good.url, missing.url, loop.url, "http://[")
    causes = ["application/pdf", "<b>plain</b>", "HTTP 404", "more than 10 times", "not a valid address"]
    assert all(cause in text for cause, text in zip(causes, outcome.text.split("\n---\n"), strict=True))
    assert not outcome.is_error
    assert (await extract(pdf.url, "http://unknown.test")).is_error


async def test_a_small_download_that_inflates_is_cut(serve):
    site = await serve(page(gzip.compress(b"a" * 2**25), **{"Content-Encoding": "gzip"}))
    text = (await extract(site.url, char_limit=2000)).text
    assert "The first 2,000 of 5,242,881 characters" in text and "first 5 MB" in text and len(text) < 2300


async def test_a_server_that_never_answers_is_given_up_on(serve, monkeypatch):
    monkeypatch.setattr(web, "_SECONDS", 0.1)
    site = await serve(lambda request: anyio.sleep_forever())
    assert "took over" in (await extract(site.url)).text
    with pytest.raises(ToolError, match="did not answer within"):
        await search("searxng", str(site.make_url("/")))


@pytest.mark.parametrize("host", ["127.0.0.1", "inner.test", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"])
async def test_loopback_is_refused_by_any_spelling_and_after_a_redirect(serve, host):
    inner = await serve(page(b"secret"))
    url = f"http://{host}:{inner.port}/"
    site = await serve(redirect(url))
    for start in (url, site.url):
        assert "not a public address" in (await extract(start)).text
    assert (len(site.requests), inner.requests) == (1, [])


async def test_a_redirect_to_a_file_is_refused(serve, tmp_path):
    site = await serve(redirect(tmp_path.as_uri()))
    assert "only http and https" in (await extract(site.url)).text


async def test_the_connection_goes_to_the_address_that_was_checked(serve):
    # Only the stub knows this name, so a second look-up would fail.
    site = await serve(page(b"hello"))
    assert (await extract(site.url, allow=["127.0.0.0/8"])).text.endswith("hello")
    assert site.requests[0][0].host == f"site.test:{site.port}"


async def test_a_proxy_is_given_the_checked_address_or_a_name_that_is_allowed(serve, monkeypatch):
    proxy = await serve(page(b"hello"))
    monkeypatch.setenv("HTTP_PROXY", str(proxy.make_url("")))
    assert (await extract("http://inner.test/a")).is_error
    await extract("http://inner.test/a", allow=["127.0.0.1/32"])
    await extract("http://site.test/a")
    asked = [(request.raw_path, request.headers["Host"]) for request, _ in proxy.requests]
    assert asked == [("http://127.0.0.1/a", "inner.test"), ("http://site.test/a", "site.test")]


async def test_the_runs_own_proxy_serves_both_tools(serve):
    proxy = await serve(page(b'{"results": []}'))
    settings = {"allow_hosts": ["site.test"], "search_backend": "searxng", "search_url": "http://site.test"}
    hand = Hand("/", web=settings | {"environment": {"http_proxy": str(proxy.make_url(""))}})
    await hand.use(web_extract, urls=["http://site.test/a"])
    await hand.use(web_search, query="q")
    assert [request.path for request, _ in proxy.requests] == ["/a", "/search"]


async def test_certificates_are_checked_against_the_name(serve, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("site.test").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    port = (await serve(page(b"hello"), ssl=context)).port
    assert (await extract(f"site.test:{port}")).text.endswith("hello")
    assert "not trusted" in (await extract(f"inner.test:{port}", allow=["*.test"])).text


# From here to the search tests only the verdict is asked for: nothing connects.
@pytest.mark.parametrize(
    "address",
    [
        *("10.1.2.3", "172.16.0.9", "192.168.1.9", "169.254.7.7", "100.64.0.9", "0.0.0.0", "224.0.0.9", "192.0.0.99"),
        *("::", "::1", "fe80::9", "fd00::9", "fec0::9", "ff0e::9", "::10.1.2.3", "64:ff9b::10.1.2.3", "2002:a01:203::"),
    ],
)
async def test_one_address_that_is_not_public_closes_the_host(names, address):
    names["mixed.test"] = ["11.2.3.4", address]
    with pytest.raises(ToolError, match="not a public address"):
        await checked_addresses("mixed.test", ())


async def test_public_addresses_pass_and_a_numeric_glob_lets_in_no_name(names):
    names |= {"public.test": ["11.2.3.4", "2a00::9", "64:ff9b::11.2.3.4"], "10.evil.test": ["127.0.0.1"]}
    assert len(await checked_addresses("public.test", ())) == 3
    assert await checked_addresses("10.1.2.3", ("10.*",))
    with pytest.raises(ToolError, match="not a public address"):
        await checked_addresses("10.evil.test", ("10.*",))


HITS = {"results": [{"title": "A\nB", "url": "u1", "content": "text"}, {"url": "u2", "content": None}, {"url": "u3"}]}


@pytest.mark.parametrize("path", ["/sx", "/sx/", "/sx/search"])
async def test_searxng_on_a_private_address(serve, path):
    server = await serve(lambda request: http.json_response(HITS))
    assert await search("searxng", str(server.make_url(path)), limit=2) == "1. A B\nu1\ntext\n\n2. \nu2"
    ((request, _),) = server.requests
    assert (request.path, dict(request.query)) == ("/sx/search", {"q": "a&b c", "format": "json"})
    assert "Authorization" not in request.headers


async def test_tavily_gets_its_key_and_no_more_than_it_allows(serve):
    server = await serve(lambda request: http.json_response(HITS))
    assert "u3" in await search("tavily", str(server.make_url("")), limit=100)
    ((request, body),) = server.requests
    assert (request.method, request.path, request.headers["Authorization"]) == ("POST", "/search", "Bearer sesame")
    assert body == b'{"query": "a&b c", "max_results": 20}'


@pytest.mark.parametrize(
    ("backend", "answer", "cause"),
    [
        ("searxng", lambda request: http.Response(status=403), "search.formats"),
        ("searxng", page(b"<html>"), "is its URL right"),
        ("searxng", page(b'{"results": [], "unresponsive_engines": [["x", "CAPTCHA"]]}'), "x: CAPTCHA"),
        ("tavily", lambda request: http.Response(status=401, text="bad key sesame"), "TAVILY_API_KEY"),
        ("tavily", redirect("/elsewhere"), "redirects"),
        (None, page(b""), "SEARXNG_URL"),
    ],
)
async def test_a_failed_search_names_the_cause_and_not_the_key(serve, backend, answer, cause):
    server = await serve(answer)
    with pytest.raises(ToolError, match=cause) as error:
        await search(backend, str(server.make_url("")))
    assert "sesame" not in str(error.value)
