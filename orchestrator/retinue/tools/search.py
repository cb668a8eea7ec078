"""Tool search: a list of names and three small tools, in place of hundreds of schemas."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from pydantic import Field

from retinue.toolsets.catalogue import Tool
from retinue_protocol.arguments import Arguments, Texts

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
# It is slow to compile, and most runs never search.
_WORD = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[\u3040-\u9fff]|[^\W\da-zA-Z_\u3040-\u9fff]+"
_PREFIX = re.compile(r"mcp__.+?__")
_NAME_WEIGHT = 3


class Search(Arguments):
    """Find tools by what they do. Returns their schemas; run one with tool_call."""

    queries: Texts = Field(description="Keywords, one string for each tool that you need.")
    limit: int = Field(default=5, ge=1, le=25)


class Describe(Arguments):
    """Get the schemas of tools by name."""

    names: Texts


class Invoke(Arguments):
    """Run a tool that you found with tool_search or tool_describe."""

    name: str
    arguments: dict[str, object] = Field(default_factory=dict, description="As the tool's schema says.")


class Index:
    """The tools of one grant, so a search can find nothing that its task may not call."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self.tools = {tool.name: tool for tool in tools}

    def listing(self, max_tokens: int) -> str:
        """The names by server. Those of the largest servers give way to a count until it fits."""
        groups: dict[str, list[str]] = {}
        for name in self.tools:
            prefix = found[0] if (found := _PREFIX.match(name)) else "mcp__"
            groups.setdefault(prefix, []).append(name.removeprefix(prefix))
        lines = {prefix: f"{prefix}: {', '.join(names)}" for prefix, names in groups.items()}
        for prefix in sorted(groups, key=lambda prefix: -len(lines[prefix])):
            if sum(map(len, lines.values())) > max_tokens * 4:
                lines[prefix] = f"{prefix}: {len(groups[prefix])} tools"
        head = "More tools, reached through tool_search, tool_describe and tool_call. A name is its prefix plus one of:"
        return "\n".join([head, *lines.values()])

    def search(self, query: str, limit: int) -> list[Tool]:
        """BM25, with a tool's name counting for more than its description."""
        scores = Counter[str]()
        mean = sum(words.total() for words in self._words.values()) / max(len(self._words), 1)
        for word in set(_words(query)):
            holders = {name: words for name, words in self._words.items() if word in words}
            rarity = math.log(1 + (len(self._words) - len(holders) + 0.5) / (len(holders) + 0.5))
            for name, words in holders.items():
                weight = words[word] / (words[word] + 1.2 * (0.25 + 0.75 * words.total() / mean))
                scores[name] += round(1000 * rarity * weight)
        return [self.tools[name] for name, _ in scores.most_common(limit)]

    @cached_property
    def _words(self) -> dict[str, Counter[str]]:
        return {
            name: Counter(_words(name) * _NAME_WEIGHT + _words(tool.description)) for name, tool in self.tools.items()
        }


def _words(text: str) -> list[str]:
    return [word.lower().removesuffix("s") for word in re.findall(_WORD, text)]
