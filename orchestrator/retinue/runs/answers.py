"""Judges a reply that makes no calls: is it the task's answer?"""

import re
from collections import Counter
from collections.abc import Container, Iterable
from typing import Any, NamedTuple

from pydantic import ValidationError

from retinue import events
from retinue.runs.endings import Ending
from retinue.runs.parsers import Parser
from retinue_protocol.arguments import faults_of
from retinue_protocol.conversation import Reply

_CORRECTIONS = 2
_GO_ON = "Your reply was cut off. Go on exactly where it stopped, and be brief."
_NAMED = r'(?:\[?\s*+\{\s*+"(?:name|tool)"\s*+:\s*+"(?=[\w-]++"\s*+,\s*+"(?:arg|param|input))|<function=)([\w-]+)'
# A call is the start of the reply, or it follows some words inside a chat template's own marker.
_CALL_IN_TEXT = re.compile(rf"(?:\A\s*+(?:```\w*+)?|(?<!`)(?:<tool_call>|<\|python_tag\|>|\[TOOL_CALLS\]))\s*+{_NAMED}")
_FENCED = re.compile(r"```(?:json)?[ \t\r]*+\n(.*?)```", re.DOTALL)


class Accepted(NamedTuple):
    text: str
    output: Any = None


class Judge:
    def __init__(self, parser: Parser | None, past: Iterable[events.Event] = ()) -> None:
        self.begun = _begun_in(past)
        """The start of an answer that the length limit cut off."""
        self._parser = parser
        self._corrections = Counter[str]()

    def verdict(self, reply: Reply, tools: Container[str]) -> Accepted | str:
        """The answer, or what to tell the model so that it gives one. Raises once it has been told enough."""
        text, self.begun = self.begun + reply.text, ""
        if reply.stop == "refused":
            raise Ending("failed", "the model refused, or its provider's filter stopped the reply")
        if reply.stop == "cut_off":
            self.begun = text
            cause = "the answer was cut off by the model's length limit; raise model.max_tokens"
            return self._correct(cause, _GO_ON)
        if not text.strip():
            return self._correct("the model gave an empty answer", "Your reply was empty. Give your answer now.")
        if (written := _CALL_IN_TEXT.search(text)) and written[1] in tools:
            cause = (
                "the model writes its tool calls as text; turn on tool calling in its server (--jinja for llama.cpp)"
            )
            return self._correct(cause, "That call was only text, and nothing ran. Make it as a real tool call.")
        try:
            return Accepted(text, self._parser(_json_in(text)) if self._parser else None)
        except ValueError as error:
            fault = faults_of(error) if isinstance(error, ValidationError) else str(error)[:1000]
            told = f"That answer does not fit the schema: {fault}. Answer again, with only the JSON."
            return self._correct("the answer does not fit output_schema", told, f": {fault}")

    def _correct(self, cause: str, prompt: str, detail: str = "") -> str:
        self._corrections[cause] += 1
        if self._corrections[cause] > _CORRECTIONS:
            raise Ending("failed", cause + detail)
        return prompt


def _begun_in(past: Iterable[events.Event]) -> str:
    """What goes before the next reply to be judged: the last one journalled, unless a prompt has followed it."""
    before_last = whole = before_next = ""
    for event in past:
        if isinstance(event, events.TurnFinished):
            before_last, before_next = "" if event.reply.calls else before_next, ""
            whole = before_last + event.reply.text
        elif isinstance(event, events.PromptAdded):
            before_last, before_next = "", whole if event.prompt.text == _GO_ON else before_next
    return before_next or before_last


def _json_in(text: str) -> str:
    is_bare = text.lstrip().startswith(("{", "[", '"'))
    return str(blocks[0]) if not is_bare and len(blocks := _FENCED.findall(text)) == 1 else text
