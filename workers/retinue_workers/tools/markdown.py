"""Turns HTML on standard input into Markdown. Arguments: the page's address and its declared charset.

It is a program of its own so that it can be stopped: a page can keep a parser busy for minutes.
"""

import sys
from itertools import islice
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

_NOISE = "title, script, style, template, svg, iframe, nav, [hidden]:not([hidden=until-found])"
_SIBLINGS = (("li",), ("dt", "dd"), ("td", "th"), ("tr",), ("thead", "tbody", "tfoot"))
_ENDED_BY = {name: names for names in _SIBLINGS for name in names}
_CONTAINERS = ("ul", "ol", "menu", "dl", "table")
_DEEPEST_SOUGHT = 50


class _Page(BeautifulSoup):
    """HTML may leave out the end tags of items, cells and rows. Python's parser would nest them in each other."""

    def handle_starttag(self, name: str, *rest: Any, **named: Any) -> Tag | None:
        if name in _ENDED_BY:
            opened = (tag.name for tag in islice(reversed(self.tagStack), _DEEPEST_SOUGHT))
            nearest = next((other for other in opened if other in _ENDED_BY[name] or other in _CONTAINERS), "")
            if nearest in _ENDED_BY[name]:
                self.handle_endtag(nearest)
        return super().handle_starttag(name, *rest, **named)


def convert(html: bytes, address: str, charset: str | None) -> str:
    page = _Page(html, "html.parser", from_encoding=charset)
    title = " ".join(page.title.get_text().split()) if page.title else ""
    if base := page.select_one("base[href]"):
        address = _absolute(address, str(base["href"]))
    for tag in page.select(_NOISE):
        tag.extract()
    for attribute in ("href", "src"):
        for tag in page.select(f"[{attribute}]"):
            tag[attribute] = _absolute(address, str(tag[attribute]))
    main = page.find("main")
    converter = MarkdownConverter(heading_style="atx", bullets="-", escape_asterisks=False, escape_underscores=False)
    text = converter.convert_soup(main if main and main.get_text(strip=True) else page).strip()
    return f"Title: {title}\n\n{text}" if title else text


def _absolute(base: str, link: str) -> str:
    """Nothing for a link that is broken, or is itself data or a script."""
    try:
        link = urljoin(base, link.strip())
    except ValueError:
        return ""
    return "" if link.lower().startswith(("data:", "javascript:")) else link


if __name__ == "__main__":
    # Tags that are never closed nest, one level each.
    sys.setrecursionlimit(20_000)
    markdown = convert(sys.stdin.buffer.read(), sys.argv[1], sys.argv[2] or None)
    sys.stdout.buffer.write(markdown.encode(errors="replace"))
