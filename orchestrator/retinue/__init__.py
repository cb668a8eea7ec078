"""Retinue: agents in worker processes that share one set of MCP servers.

Importing this package does nothing. Each name is loaded at its first use, so a command pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from retinue.errors import ConfigError as ConfigError
from retinue.errors import JournalError as JournalError
from retinue.errors import RetinueError as RetinueError
from retinue.errors import UsageError as UsageError
from retinue.version import __version__ as __version__

if TYPE_CHECKING:
    from retinue import events as events
    from retinue.blocking import Blocking as Blocking
    from retinue.config.file import ConfigFile as ConfigFile
    from retinue.config.importing import import_config as import_config
    from retinue.conversation import Conversation as Conversation
    from retinue.events import Event as Event
    from retinue.journal.history import RunSummary as RunSummary
    from retinue.orchestrator import Orchestrator as Orchestrator
    from retinue.processes.launcher import Launcher as Launcher
    from retinue.questions import Answer as Answer
    from retinue.questions import Ask as Ask
    from retinue.questions import Question as Question
    from retinue.runs.handle import Handle as Handle
    from retinue.runs.options import RunArguments as RunArguments
    from retinue.status import Status as Status
    from retinue.tasks import Result as Result
    from retinue.tasks import Task as Task
    from retinue.tools.functions import ToolContext as ToolContext
    from retinue.toolsets.report import Notice as Notice
    from retinue.toolsets.report import Report as Report
    from retinue_protocol.arguments import ToolError as ToolError
    from retinue_protocol.conversation import Image as Image
    from retinue_protocol.conversation import Usage as Usage

_HOMES = {
    "Answer": "retinue.questions",
    "Ask": "retinue.questions",
    "Blocking": "retinue.blocking",
    "Conversation": "retinue.conversation",
    "Status": "retinue.status",
    "ConfigFile": "retinue.config.file",
    "Event": "retinue.events",
    "Handle": "retinue.runs.handle",
    "Image": "retinue_protocol.conversation",
    "Launcher": "retinue.processes.launcher",
    "Notice": "retinue.toolsets.report",
    "Orchestrator": "retinue.orchestrator",
    "Question": "retinue.questions",
    "Report": "retinue.toolsets.report",
    "Result": "retinue.tasks",
    "RunArguments": "retinue.runs.options",
    "RunSummary": "retinue.journal.history",
    "Task": "retinue.tasks",
    "ToolContext": "retinue.tools.functions",
    "ToolError": "retinue_protocol.arguments",
    "Usage": "retinue_protocol.conversation",
    "import_config": "retinue.config.importing",
}

if not TYPE_CHECKING:
    __all__ = ["ConfigError", "JournalError", "RetinueError", "UsageError", "events", *_HOMES]

    def __getattr__(name):
        if name == "events":
            return import_module("retinue.events")
        if name not in _HOMES:
            raise AttributeError(f"module 'retinue' has no attribute '{name}'")
        return getattr(import_module(_HOMES[name]), name)
