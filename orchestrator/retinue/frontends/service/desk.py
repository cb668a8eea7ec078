"""Where the runs' questions wait for whoever answers first: the page, or any client."""

import anyio
from anyio.streams.memory import MemoryObjectSendStream

from retinue import Answer, Question


class Desk:
    def __init__(self) -> None:
        self._open: dict[tuple[str, str], tuple[Question, MemoryObjectSendStream[Answer]]] = {}

    @property
    def questions(self) -> list[Question]:
        return [question for question, _ in self._open.values()]

    async def ask(self, question: Question) -> Answer:
        send, receive = anyio.create_memory_object_stream[Answer](1)
        key = question.run_id, question.id
        self._open[key] = question, send
        try:
            with send, receive:
                return await receive.receive()
        finally:
            self._open.pop(key, None)

    def answer(self, run_id: str, question_id: str, answer: Answer) -> bool:
        """Whether the question was still open."""
        if found := self._open.pop((run_id, question_id), None):
            found[1].send_nowait(answer)
        return found is not None
