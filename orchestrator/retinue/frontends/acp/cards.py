"""How one call looks in an editor."""

import json
import os
from dataclasses import dataclass
from typing import Any

from acp import schema

from retinue import Question, events
from retinue.frontends.acp.markdown import block, code, visible

# Each tool's kind, its verb, and the argument that says most about a call.
_LOOKS: dict[str, tuple[schema.ToolKind, str, str]] = {
    "read_file": ("read", "Read", "path"),
    "write_file": ("edit", "Write", "path"),
    "patch": ("edit", "Edit", "path"),
    "search_files": ("search", "Search for", "pattern"),
    "terminal": ("execute", "Run", "command"),
    "process_manage": ("execute", "Background command:", "action"),
    "execute_code": ("execute", "Run a script", ""),
    "web_search": ("search", "Search the web for", "query"),
    "web_extract": ("fetch", "Fetch", "urls"),
    "delegate_task": ("think", "Delegate", "action"),
    "todo_list": ("think", "Plan", ""),
    "clarify": ("other", "Ask", "question"),
}


@dataclass
class Card:
    id: str
    tool: str
    arguments: dict[str, Any]
    folder: str
    """The task's workspace."""
    owner: str
    """The sub-agent that makes the call, if one does."""
    is_shown: bool = False
    before: str | None = None
    """What write_file found in the file, if that is known."""

    @property
    def kind(self) -> schema.ToolKind:
        return _LOOKS[self.tool][0] if self.tool in _LOOKS else "other"

    @property
    def action(self) -> str:
        if self.tool not in _LOOKS:
            return code(self.tool)
        _, verb, key = _LOOKS[self.tool]
        detail = self.arguments.get(key) or ""
        detail = " ".join(map(str, detail)) if isinstance(detail, list) else str(detail)
        scope = " at every match" if self.arguments.get("replace_all") else ""
        return f"{verb} {code(detail)}{scope}" if detail else verb

    @property
    def title(self) -> str:
        return f"{self.owner}: {self.action}" if self.owner else self.action

    @property
    def path(self) -> str | None:
        given = self.arguments.get("path") if self.kind in ("read", "edit") else None
        return os.path.normpath(os.path.join(self.folder, given)) if isinstance(given, str) else None  # noqa: PTH118

    def show(self, status: schema.ToolCallStatus) -> schema.ToolCallStart | schema.ToolCallProgress:
        if self.is_shown:
            return schema.ToolCallProgress(tool_call_id=self.id, status=status)
        self.is_shown = True
        return schema.ToolCallStart(
            tool_call_id=self.id,
            title=self.title,
            name=self.tool,
            kind=self.kind,
            status=status,
            locations=[schema.ToolCallLocation(path=self.path)] if self.path else None,
            raw_input=self.arguments,
        )

    def progress(self, event: events.CallProgressed) -> schema.ToolCallProgress:
        count = f"{event.progress:g} of {event.total:g}" if event.total else f"{event.progress:g}"
        return schema.ToolCallProgress(tool_call_id=self.id, content=[block(event.message or count)])

    def finish(self, text: str, *, failed: bool) -> schema.ToolCallProgress:
        diff = None if failed else self._diff()
        return schema.ToolCallProgress(
            tool_call_id=self.id, status="failed" if failed else "completed", content=[diff or block(text)]
        )

    def proposal(self, question: Question) -> schema.ToolCallUpdate:
        """All that the person would be approving, never cut. The question may be about a step within the call."""
        arguments = json.dumps(question.arguments, indent=2, ensure_ascii=False)
        diff = self._diff() if question.arguments == self.arguments else None
        return schema.ToolCallUpdate(
            tool_call_id=self.id,
            title=self.title,
            kind=self.kind,
            content=[block(visible(question.text), whole=True), diff or block(visible(arguments), whole=True)],
            raw_input=question.arguments,
        )

    def _diff(self) -> schema.FileEditToolCallContent | None:
        if self.tool == "patch":
            old, new = self.arguments.get("old_string"), self.arguments.get("new_string")
        else:
            old, new = self.before, self.arguments.get("content")
        if self.kind == "edit" and self.path and isinstance(old, str) and isinstance(new, str):
            return schema.FileEditToolCallContent(path=self.path, old_text=old or None, new_text=new)
        return None
