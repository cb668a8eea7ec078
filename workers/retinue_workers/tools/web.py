"""web_search and web_extract."""

import sys

import anyio
from pydantic import ValidationError
from yarl import URL

from retinue_protocol.arguments import ToolError
from retinue_protocol.record import Record
from retinue_protocol.workspace import Outcome, Web
from retinue_protocol.workspace_tools import WebExtract, WebSearch
from retinue_workers.tools.bench import Bench
from retinue_workers.tools.fetching import LARGEST_BODY, Page, body_of, fetch, request, route_to

_SECONDS = 30
_LONGEST_EXCERPT = 1000
_MOST_FROM_TAVILY = 20
_REMEDIES = {
    ("searxng", 403): "The user has to add json to search.formats in its settings.yml.",
    ("tavily", 401): "The user has to check TAVILY_API_KEY.",
}


class _Hit(Record):
    url: str | None = None
    title: str | None = None
    content: str | None = None


class _Answer(Record):
    """The two backends answer alike."""

    results: list[_Hit]
    unresponsive_engines: list[list[str]] | None = None


async def web_search(arguments: WebSearch, bench: Bench, approved: bool) -> Outcome:
    web = bench.workspace.web
    if not web.search_backend:
        raise ToolError("no search backend is configured. The user can set SEARXNG_URL or TAVILY_API_KEY.")
    if not arguments.query.strip():
        raise ToolError("the query is empty")
    try:
        with anyio.fail_after(_SECONDS):
            answer = _Answer.model_validate_json(await _ask(web, arguments))
    except TimeoutError:
        raise ToolError(f"{web.search_backend} did not answer within {_SECONDS} s") from None
    except ValidationError:
        raise ToolError(f"{web.search_backend} did not answer with search results; is its URL right?") from None
    except ValueError:
        raise ToolError(f"the URL or the key that is set for {web.search_backend} is malformed") from None
    hits = [hit for hit in answer.results if hit.url][: arguments.limit]
    if not hits and answer.unresponsive_engines:
        failures = "; ".join(map(": ".join, answer.unresponsive_engines))
        raise ToolError(f"there are no results, and these search engines failed: {_line(failures)}")
    entries = (f"{n}. {_line(hit.title)}\n{hit.url}\n{_line(hit.content)}".rstrip() for n, hit in enumerate(hits, 1))
    return Outcome(text="\n\n".join(entries) or "There are no results.")


async def web_extract(arguments: WebExtract, bench: Bench, approved: bool) -> Outcome:
    web = bench.workspace.web
    texts = dict.fromkeys((address.strip() for address in arguments.urls), "")
    failed = []

    async def extract(address: str) -> None:
        try:
            texts[address] = await _extract(address, web, arguments.char_limit or web.extract_char_limit)
        except ToolError as error:
            texts[address] = f"Can't read {address}: {error}"
            failed.append(address)

    async with anyio.create_task_group() as group:
        for address in texts:
            group.start_soon(extract, address)
    return Outcome(text="\n\n---\n\n".join(texts.values()), is_error=len(failed) == len(texts))


async def _ask(web: Web, arguments: WebSearch) -> bytes:
    """The user chose this server, so it may well be a private one."""
    base = URL(web.search_url)
    url = base.with_path(base.path.rstrip("/").removesuffix("/search") + "/search", keep_query=True)
    route = await route_to(url, web)
    if web.search_backend == "searxng":
        sending = request("GET", url.update_query(q=arguments.query, format="json"), route)
    else:
        body = {"query": arguments.query, "max_results": min(arguments.limit, _MOST_FROM_TAVILY)}
        sending = request("POST", url, route, json=body, headers={"Authorization": f"Bearer {web.search_key}"})
    async with sending as response:
        if response.status == 200:
            return await body_of(response)
        remedy = _REMEDIES.get((web.search_backend or "", response.status), "")
        if 300 <= response.status < 400:
            remedy = "The user has to set the URL that it redirects to."
        raise ToolError(f"{web.search_backend} answered with HTTP {response.status}. {remedy}".strip())


async def _extract(address: str, web: Web, limit: int) -> str:
    try:
        with anyio.fail_after(_SECONDS):
            page = await fetch(address, web)
            text = await _text_of(page)
    except TimeoutError:
        raise ToolError(f"it took over {_SECONDS} s") from None
    except ValueError:
        raise ToolError("it is not a valid address, or redirects to one that is not") from None
    parts = [f"Source: {page.url}", text[:limit] or "[The page has no text. It may need JavaScript.]"]
    if len(text) > limit:
        parts.append(f"[The first {limit:,} of {len(text):,} characters. Raise char_limit for more.]")
    if len(page.body) > LARGEST_BODY:
        parts.append(f"[Only the first {LARGEST_BODY >> 20} MB of the page were fetched.]")
    return "\n\n".join(parts)


async def _text_of(page: Page) -> str:
    if not page.body:
        return ""
    if not page.is_html:
        try:
            return page.body.decode(page.charset or "utf-8-sig", errors="replace")
        except (LookupError, ValueError):
            raise ToolError(f"its charset, {_line(page.charset)}, is unknown") from None
    command = [sys.executable, "-P", "-m", "retinue_workers.tools.markdown", str(page.url), page.charset or ""]
    try:
        done = await anyio.run_process(command, input=page.body, cwd="/", check=False)
    except (OSError, anyio.BrokenResourceError, ExceptionGroup):
        raise ToolError("the HTML converter did not start") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ToolError(f"its HTML can't be converted. {_line(cause)}")
    return done.stdout.decode()


def _line(text: str | None) -> str:
    return " ".join((text or "").split())[:_LONGEST_EXCERPT]
