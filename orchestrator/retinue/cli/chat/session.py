"""A chat from its first turn to its last."""

import sys
from argparse import Namespace
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from retinue import Conversation, Notice, Orchestrator, Report, RunArguments, RunSummary, UsageError
from retinue.cli import exits
from retinue.cli.asking import echo, is_attended
from retinue.cli.chat.turn import Turn
from retinue.cli.display.lines import short_id
from retinue.cli.display.watcher import Watcher
from retinue.cli.loop import catching_ctrl_c, orchestrator_for, run_arguments
from retinue.cli.oneshot import saying_how_to_resume
from retinue.cli.prompts import read_prompt
from retinue.cli.text import command_line, complain, count, faint, inert, one_line, show_table, write
from retinue.cli.tools import show_report

_COMMANDS = {
    "/tools": "what the agent can use, and why",
    "/new": "start another conversation",
    "/help": "this list",
    "/exit": "leave; so does Ctrl-D",
}
_KEYS = {"Ctrl-C": "cancel the turn, or clear the line", "Alt-Enter": "a new line", "Up, Ctrl-R": "earlier prompts"}


def chat(arguments: Namespace) -> Coroutine[Any, Any, int]:
    words = [] if arguments.query is None else [arguments.query]
    if arguments.oneshot or not is_attended():
        return _answer_once(read_prompt(words, arguments), arguments)
    if arguments.json or arguments.format != "text":
        raise UsageError("a chat on a terminal has no JSON form; add --oneshot")
    return _converse(read_prompt(words, arguments) if words else None, arguments)


async def _answer_once(prompt: str, arguments: Namespace) -> int:
    watcher = Watcher(arguments)
    async with orchestrator_for(arguments, watcher.ask) as orchestrator:
        earlier, chosen = await _starting_point(orchestrator, arguments)
        async with orchestrator.conversation(earlier.conversation if earlier else None, **chosen) as conversation:
            with saying_how_to_resume(watcher, arguments):
                return await watcher.see_out(conversation.submit(prompt))


async def _converse(prompt: str | None, arguments: Namespace) -> int:
    async with orchestrator_for(arguments) as orchestrator:
        earlier, chosen = await _starting_point(orchestrator, arguments)
        await _Chat(orchestrator, arguments, chosen).hold(earlier, prompt)
    return exits.COMPLETED


async def _starting_point(orchestrator: Orchestrator, arguments: Namespace) -> tuple[RunSummary | None, RunArguments]:
    """The last turn of the conversation to carry on, if any, and the arguments for the next."""
    label = f"chat in {Path.cwd()}"
    chosen: RunArguments = {**run_arguments(arguments), "label": label}
    if arguments.carry_on is None:
        return None, chosen
    if arguments.carry_on is True:
        found = await orchestrator.runs(1, label=label)
    elif (named := await orchestrator.find_run(arguments.carry_on)).conversation and named.front_end == "cli":
        found = await orchestrator.runs(1, conversation=named.conversation)
    else:
        raise UsageError(f"the run {arguments.carry_on} was no turn of `retinue chat`, so it can't be continued")
    if not found:
        raise UsageError("there was no chat in this folder; leave out --continue, or give it a run from `retinue runs`")
    if found[0].status == "running":
        raise UsageError(f"that chat is in the middle of a turn elsewhere (run {short_id(found[0].id)})")
    started = await anext(orchestrator.events(found[0].id))
    assert started.type == "run_started"
    # Forgetting the options must not widen a conversation's tools, or send it to another provider.
    if chosen["toolsets"] is None:
        chosen["toolsets"], chosen["block"] = started.options.toolsets, {*started.options.block, *arguments.block}
    if not (arguments.provider or arguments.base_url):
        chosen["model"] = arguments.model or started.options.model
        chosen["provider"], chosen["base_url"] = started.options.provider, started.options.base_url
    return found[0], chosen


class _Chat:
    def __init__(self, orchestrator: Orchestrator, arguments: Namespace, chosen: RunArguments) -> None:
        self._orchestrator = orchestrator
        self._arguments = arguments
        self._chosen = chosen
        self._approved: set[str] = set()
        self._last_run: str | None = None
        self._said: dict[Notice, None] = {}

    async def hold(self, earlier: RunSummary | None, prompt: str | None) -> None:
        if earlier:
            await self._recall(earlier)
        if not prompt:
            await self._greet()
        name = earlier.conversation if earlier else None
        try:
            while True:
                async with self._orchestrator.conversation(name, **self._chosen) as conversation:
                    if prompt:
                        await self._take_turn(conversation, prompt)
                    if not await self._listen(conversation):
                        return
                name = prompt = self._last_run = None
                self._approved.clear()
                _remark("This is a new conversation.")
        finally:
            if self._last_run:
                again = command_line("chat", "-c", short_id(self._last_run), config=self._arguments.config)
                _remark(f"Carry on with: {again}")

    async def _recall(self, earlier: RunSummary) -> None:
        self._last_run = earlier.id
        _remark(f"Continuing from:\n> {one_line(earlier.title, 200)}")
        for result in await self._orchestrator.results(earlier.id):
            _remark(one_line(result.text, 600))

    async def _greet(self) -> None:
        """A wrong set-up is told before the person has typed anything, and the servers are warm by then."""
        chosen = self._chosen
        model = chosen["model"] or chosen["provider"] or (chosen["base_url"] and "custom")
        _remark(f"Retinue, with {model or self._orchestrator.model_name()}. /help lists the commands; Ctrl-D leaves.")
        report = await self._tools()
        for notice in report.notices:
            self._said[notice] = None
            complain(str(notice))
        toolsets = ", ".join(sorted({tool.toolset for tool in report.tools}))
        _remark(f"{count(len(report.tools), 'tool')}{toolsets and ': '}{toolsets}")

    async def _tools(self) -> Report:
        return await self._orchestrator.tools(self._chosen["toolsets"], block=self._chosen["block"], front_end="cli")

    async def _listen(self, conversation: Conversation) -> bool:
        """Returns whether another conversation is wanted."""
        from retinue.cli.chat.keyboard import Keyboard

        keyboard = Keyboard(self._orchestrator.home / "chat-history", _COMMANDS)
        while True:
            write(sys.stderr, "\n")
            line = await keyboard.read()
            match "/exit" if line is None else line.strip():
                case "/exit" | "/quit" | "/new" as word:
                    return word == "/new"
                case "/tools":
                    show_report(await self._tools(), "The agent gets")
                case "/help":
                    show_table([*_COMMANDS.items(), *_KEYS.items()], "  ")
                case word if word.startswith("/") and word[1:].isalpha():
                    complain(f"there is no command {word}; /help lists them")
                case "":
                    _remark("Ctrl-D leaves.")
                case prompt:
                    await self._take_turn(conversation, prompt)

    async def _take_turn(self, conversation: Conversation, prompt: str) -> None:
        turn = Turn(self._arguments, self._approved)
        turn.board.notices = self._said  # each is said once in a chat, not once in every turn
        try:
            handle = conversation.submit(prompt, ask=turn.ask)
            self._last_run = handle.id
            # What is typed meanwhile waits for the next prompt. Its echo would push the tree out of place.
            with catching_ctrl_c(handle.cancel), echo(False):
                await turn.see_out(handle)
        except UsageError as error:
            if not self._last_run:
                raise
            complain(str(error))


def _remark(text: str) -> None:
    write(sys.stderr, faint(inert(text)) + "\n")
