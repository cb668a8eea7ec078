"""Every message on the bus."""

from typing import Literal

from retinue_protocol.conversation import Call, Entry, Prompt, Reply, ToolResult, Usage
from retinue_protocol.endpoint import Endpoint
from retinue_protocol.record import Record
from retinue_protocol.workspace import Outcome, Workspace

VERSION = 1
HEARTBEAT_SECONDS = 0.25


class Hello(Record):
    type: Literal["hello"] = "hello"
    version: int
    proof: str
    # Only the fields above are the same in every version, so a greeting from any version can be answered.
    name: str = ""
    capacity: int = 1
    labels: tuple[str, ...] = ()
    workspaces: tuple[str, ...] | None = ()
    """The folders that it shares with the orchestrator. None, from a worker on the same machine, means all."""


class Welcome(Record):
    type: Literal["welcome"] = "welcome"
    timeout: float
    """After this many silent seconds the worker's tasks go elsewhere."""


class Refusal(Record):
    type: Literal["refusal"] = "refusal"
    reason: str
    is_final: bool = False
    """Greeting anew would not help."""


class Heartbeat(Record):
    type: Literal["heartbeat"] = "heartbeat"
    load: float
    """The share of one core that the worker used since its last heartbeat."""


class Pulse(Record):
    """The answer to a remote worker's heartbeat."""

    type: Literal["pulse"] = "pulse"


class Probe(Record):
    """Means nothing. Sending it shows whether a silent worker's connection is still there."""

    type: Literal["probe"] = "probe"


class Draining(Record):
    type: Literal["draining"] = "draining"


class ToolSchema(Record):
    name: str
    description: str
    parameters: str
    """A JSON Schema, as text."""
    ordered: bool = False
    """The tool changes something, so a call to it does not overlap with the other calls of its turn."""


class ToolList(Record):
    type: Literal["tool_list"] = "tool_list"
    digest: str
    tools: tuple[ToolSchema, ...]
    instructions: str = ""


class ForgetTools(Record):
    type: Literal["forget_tools"] = "forget_tools"
    digest: str


class AttemptMessage(Record):
    """A message about one attempt at one task."""

    task: str
    attempt: int


class Start(AttemptMessage):
    type: Literal["start"] = "start"
    system: str
    history: tuple[Entry, ...]


class Stop(AttemptMessage):
    type: Literal["stop"] = "stop"


class TurnWanted(AttemptMessage):
    type: Literal["turn_wanted"] = "turn_wanted"


class TurnGranted(AttemptMessage):
    type: Literal["turn_granted"] = "turn_granted"
    tools: str
    """The digest of a tool list that the worker holds."""
    endpoint: Endpoint | None = None
    """Given at an attempt's first turn, and whenever it changes."""
    prompts: tuple[Prompt, ...] = ()
    stream: bool = False


class Delta(AttemptMessage):
    """Text as it streams. With no text, a sign that the model is still writing."""

    type: Literal["delta"] = "delta"
    text: str = ""


class TurnTaken(AttemptMessage):
    type: Literal["turn_taken"] = "turn_taken"
    reply: Reply
    usage: Usage
    warning: str | None = None


FailureKind = Literal["throttled", "transient", "mended", "overflow", "denied", "rejected"]


class TurnFailed(AttemptMessage):
    type: Literal["turn_failed"] = "turn_failed"
    kind: FailureKind
    message: str
    retry_after: float | None = None


class Compacted(AttemptMessage):
    """The granted turn was spent on a summary, and `history` replaces the conversation."""

    type: Literal["compacted"] = "compacted"
    history: tuple[Entry, ...]
    usage: Usage


class CallWanted(AttemptMessage):
    type: Literal["call_wanted"] = "call_wanted"
    call: Call
    inner: bool = False
    """A script made it, so it is no part of the conversation."""


class RunTool(AttemptMessage):
    type: Literal["run_tool"] = "run_tool"
    call: Call
    approved: bool = False
    workspace: Workspace | None = None
    """Given with an attempt's first, as is `seen`."""
    seen: dict[str, str] = {}  # noqa: RUF012


class ToolRan(AttemptMessage):
    type: Literal["tool_ran"] = "tool_ran"
    call_id: str
    outcome: Outcome


class ToolsStopped(AttemptMessage):
    """After a stop: nothing that the attempt's tools started is still running."""

    type: Literal["tools_stopped"] = "tools_stopped"


class CallAnswered(AttemptMessage):
    type: Literal["call_answered"] = "call_answered"
    result: ToolResult


class Crashed(AttemptMessage):
    type: Literal["crashed"] = "crashed"
    message: str


FromWorker = (
    Hello
    | Heartbeat
    | TurnWanted
    | Delta
    | TurnTaken
    | TurnFailed
    | Compacted
    | CallWanted
    | ToolRan
    | ToolsStopped
    | Crashed
    | Draining
)
FromOrchestrator = (
    Welcome | Refusal | ToolList | ForgetTools | Start | Stop | TurnGranted | CallAnswered | RunTool | Pulse | Probe
)
Message = FromWorker | FromOrchestrator
