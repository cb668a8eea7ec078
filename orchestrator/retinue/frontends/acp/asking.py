"""A session's mode, and putting its tasks' questions to the person at the editor."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio.to_thread
from acp import RequestError, schema
from pydantic import AnyUrl, ValidationError

from retinue import Answer, Question, UsageError
from retinue.frontends.acp.editor import Editor
from retinue.frontends.acp.views import View

_MODES = {
    "ask_first": ("Ask first", "Ask before every edit, command or other call that may change something."),
    "default": ("Default", "Work freely in the project and the sandbox. Ask before anything riskier."),
    "dont_ask": ("Don't ask", "Approve every call that approvals.deny does not forbid."),
}
_CHOICES: dict[schema.PermissionOptionKind, str] = {
    "allow_once": "Allow",
    "allow_always": "Allow for this session",
    "reject_once": "Refuse",
    "reject_always": "Refuse for this session",
}
_NO_FORMS = "(This editor can't show a question now. End your reply with it, and the user will answer.)"
_LARGEST_PREVIEW = 200_000


class Asker:
    def __init__(self, editor: Editor, mode: str, warn: Callable[[str], Awaitable[None]]) -> None:
        self.mode = mode
        self._editor = editor
        self._warn = warn
        self._remembered: dict[str, bool] = {}

    @property
    def modes(self) -> schema.SessionModeState:
        modes = [schema.SessionMode(id=key, name=name, description=text) for key, (name, text) in _MODES.items()]
        return schema.SessionModeState(current_mode_id=self.mode, available_modes=modes)

    def set_mode(self, mode: str) -> None:
        if mode not in _MODES:
            raise UsageError(f"there is no mode '{mode}'; there are: {', '.join(_MODES)}")
        if mode != self.mode:
            self._remembered.clear()
        self.mode = mode

    async def ask(self, question: Question, view: View) -> Answer:
        try:
            if question.kind == "approval":
                return Answer(accepted=await self._approve(question, view))
            if question.kind == "clarify":
                return await self._clarify(question, view)
            if self._editor.opens_links if question.kind == "link" else self._editor.shows_forms:
                return await self._elicit(question, view, question.form)
            await self._warn(f"this editor can't show a server's question, so it was declined. {question.text}")
            return Answer(accepted=False)
        except (RequestError, ValidationError, ConnectionError):
            return Answer(accepted=False, text="The editor could not ask.")

    async def _approve(self, question: Question, view: View) -> bool:
        if self.mode == "dont_ask":
            return True
        # The text names both the tool and the reason, so leave for one risk is no leave for another.
        if question.text in self._remembered:
            return self._remembered[question.text]
        card = view.cards[question.call_id or question.id]
        if card.tool == "write_file" and card.path:
            card = replace(card, before=await anyio.to_thread.run_sync(_text_of, Path(card.path), card.folder))
        response = await self._editor.client.request_permission(
            session_id=view.session_id,
            tool_call=card.proposal(question),
            options=[schema.PermissionOption(option_id=kind, name=name, kind=kind) for kind, name in _CHOICES.items()],
        )
        choice = response.outcome.option_id if response.outcome.outcome == "selected" else None
        if choice in ("allow_always", "reject_always"):
            self._remembered[question.text] = choice == "allow_always"
        return choice in ("allow_once", "allow_always")

    async def _clarify(self, question: Question, view: View) -> Answer:
        if not self._editor.shows_forms:
            return Answer(accepted=True, text=_NO_FORMS)
        choices = {"enum": list(question.choices)} if question.choices else {}
        form = {"properties": {"answer": {"type": "string", "title": "Answer", **choices}}, "required": ["answer"]}
        answer = await self._elicit(question, view, form)
        return Answer(accepted=answer.accepted, text=str((answer.values or {}).get("answer", "")))

    async def _elicit(self, question: Question, view: View, form: dict[str, Any] | None) -> Answer:
        mode: schema.ElicitationMode
        if question.url:
            name = f"{question.run_id}/{question.id}"
            mode = schema.ElicitationUrlSessionMode(
                session_id=view.session_id, elicitation_id=name, url=AnyUrl(question.url)
            )
        else:
            wanted = schema.ElicitationSchema.model_validate({"type": "object", **(form or {})})
            mode = schema.ElicitationFormSessionMode(session_id=view.session_id, requested_schema=wanted)
        message = f"{view.name}: {question.text}" if view.name else question.text
        response = await self._editor.client.create_elicitation(message=message, mode=mode)
        if isinstance(response, schema.AcceptElicitationResponse):
            return Answer(accepted=True, values=response.content)
        return Answer(accepted=False)


def _text_of(file: Path, folder: str) -> str | None:
    """What a write would replace, if that is a short file in the task's own folder."""
    try:
        if not file.resolve().is_relative_to(folder):
            return None
        if file.is_file() and file.stat().st_size <= _LARGEST_PREVIEW:
            return file.read_text("utf-8-sig", "replace")
        return None if file.exists() else ""
    except (OSError, ValueError, RuntimeError):
        return None
