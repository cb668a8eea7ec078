"""`todo_list` and `clarify`."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator, Field
from pydantic_core import to_json

from retinue import events
from retinue.questions import Question
from retinue.tools.source import Output
from retinue_protocol.arguments import Arguments, Texts, ToolError, unquoted

if TYPE_CHECKING:
    from retinue.runs.calls import OpenCall


class _Todo(Arguments):
    id: str
    content: str = ""
    status: Literal["pending", "in_progress", "completed", "cancelled"] = "pending"


class TodoList(Arguments):
    """Keep your plan for a job of many steps. Returns the whole list; leave `todos` out just to read it."""

    todos: Annotated[list[_Todo] | None, BeforeValidator(unquoted)] = Field(default=None, max_length=500)
    merge: bool = Field(default=False, description="Update items by id, and keep the others.")


async def todo_list(arguments: TodoList, call: "OpenCall") -> Output:
    if arguments.todos is not None:
        items = {item.id: item for item in call.task.tally.plan} if arguments.merge else {}
        for todo in arguments.todos:
            old = items.get(todo.id)
            items[todo.id] = events.PlanItem(**(dict(old or todo) | todo.model_dump(exclude_unset=True)))
        call.task.emit(events.PlanChanged(items=tuple(items.values())))
    return Output(to_json({"todos": call.task.tally.plan}).decode())


class _Asked(Arguments):
    question: str
    choices: Texts = Field(default_factory=list, max_length=10)


class Clarify(_Asked):
    """Ask the user, when you can't go on without their choice. Give `question`, or several as `questions`."""

    question: str = ""
    questions: Annotated[list[_Asked], BeforeValidator(unquoted)] = Field(default_factory=list, max_length=5)


async def clarify(arguments: Clarify, call: "OpenCall") -> Output:
    answers = []
    for asked in arguments.questions or [arguments]:
        if not asked.question.strip():
            raise ToolError("give a `question`")
        answer = await call.ask(Question(kind="clarify", text=asked.question, choices=tuple(asked.choices)))
        given = answer.text if answer.accepted else "(No answer. Choose for yourself, and say what you assumed.)"
        answers.append({"question": asked.question, "answer": given})
    return Output(to_json(answers).decode())
