"""One session: a conversation, whose prompts take their turns one after another."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import aclosing

import anyio
from acp import RequestError, schema

from retinue import Answer, Conversation, Handle, Question, Result, Task
from retinue.frontends.acp.asking import Asker
from retinue.frontends.acp.editor import Editor
from retinue.frontends.acp.narrator import Narrator


class Session:
    def __init__(self, conversation: Conversation, editor: Editor, mode: str, warnings: Sequence[str]) -> None:
        self.id = conversation.id
        self.asker = Asker(editor, mode, self._warn)
        self._conversation = conversation
        self._editor = editor
        self._warnings = warnings
        self._narrator = Narrator(self.id, editor)
        self._turn = anyio.Lock()
        self._handle: Handle[Result] | None = None
        self._cancels = 0
        self._shown: defaultdict[str, anyio.Event] = defaultdict(anyio.Event)

    async def recall(self, *, show: bool) -> None:
        """Go through the earlier turns. Even unshown, they count towards the usage."""
        async with self._turn:
            async for event in self._conversation.events():
                updates = list(self._narrator.replay(event))
                await self._editor.show(updates if show else [])
            updates = list(self._narrator.close_run())
            await self._editor.show(updates if show else [])

    async def prompt(self, task: Task) -> schema.StopReason:
        cancels = self._cancels
        async with self._turn:
            if self._handle:
                await self._handle.wait()
            for warning in self._warnings:
                await self._warn(warning)
            if cancels != self._cancels:
                return "cancelled"
            result = await self._run(task)
            # The protocol wants this answer to a cancel even if the run had just ended by itself.
            if result.status == "cancelled" or cancels != self._cancels:
                return "cancelled"
            if result.status == "over_budget":
                await self._warn(f"run {result.run_id} stopped: {result.error}")
                return "max_turn_requests"
            if result.status != "completed":
                raise RequestError(-32603, result.error or result.status, {"runId": result.run_id})
            return "end_turn"

    async def _run(self, task: Task) -> Result:
        self._shown.clear()
        self._handle = handle = self._conversation.submit(task, ask=self._ask, careful=self.asker.mode == "ask_first")
        try:
            async with aclosing(handle.events(text=True)) as events:
                async for event in events:
                    await self._editor.show(list(self._narrator.live(event)))
                    if event.type == "question_asked":
                        self._shown[event.question.id].set()
            await self._editor.show(list(self._narrator.close_run()))
            return await handle
        finally:
            # A request that was withdrawn takes its run with it.
            if not handle.done:
                handle.cancel()

    async def _ask(self, question: Question) -> Answer:
        # The editor has to know of the task and the call before it is asked about them.
        await self._shown[question.id].wait()
        return await self.asker.ask(question, self._narrator.views[question.task_id])

    async def _warn(self, text: str) -> None:
        await self._editor.show(list(self._narrator.warn(text)))

    async def set_mode(self, mode: str) -> None:
        is_stricter = mode == "ask_first" != self.asker.mode
        self.asker.set_mode(mode)
        if is_stricter and self._handle and not self._handle.done:
            await self._warn(f"run {self._handle.id} began in another mode; Ask first holds from the next prompt")

    def cancel(self, target: str) -> None:
        """The session's own id stops its turn and the prompts that wait. A sub-agent's stops only that one."""
        if target == self.id:
            self._cancels += 1
            if self._handle and not self._handle.done:
                self._handle.cancel()
        elif self._handle and target.startswith(f"{self.id}/{self._handle.id}/"):
            self._handle.cancel(target.rpartition("/")[2])

    async def settle(self) -> None:
        """Cancel what is going on, and wait until every prompt has its answer."""
        self.cancel(self.id)
        async with self._turn:
            await self._conversation.close()
