"""Makes the command's imports cheaper. These are choices for the whole process, so the library never makes them."""

import os
import sys
from collections.abc import Sequence
from functools import cache
from importlib.machinery import ModuleSpec
from types import ModuleType

# The names that the MCP SDK's client imports from its server. It uses them only for a server in the same process.
# That was read off this release's source, so any other release is loaded whole.
_SDK_RELEASE = "2.4."
_SERVER_NAMES = {
    "mcp.server": ("Server",),
    "mcp.server._extensions": ("DeclaredBinding",),
    "mcp.server.context": ("ServerRequestContext",),
    "mcp.server.extension": ("MethodBinding",),
    "mcp.server.mcpserver": ("MCPServer",),
    "mcp.server.runner": ("modern_on_notify", "modern_on_request"),
    "mcp.server.session": ("ServerSession",),
    "mcp.server.stdio": ("stdio_server",),
}


def defer_schemas() -> None:
    """The MCP SDK defines hundreds of models, and a run uses a dozen. This saves 0.15 s and 6 MB."""
    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"  # looking for them reads every installed package's metadata


def leave_out_mcp_server() -> None:
    """For a command that is only a client. With its web framework, the SDK's server takes 0.14 s and 12 MB."""
    from pydantic import TypeAdapter

    sys.meta_path.insert(0, _Placeholders())
    # The SDK's adapters for whole families of messages are mostly the server's too, and take 0.05 s more.
    TypeAdapter._defer_build = True  # type: ignore[assignment, method-assign]


class _Placeholders:
    """Finds and loads each of the server's modules as one with empty classes under those names."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        is_left_out = name in _SERVER_NAMES and _sdk_version().startswith(_SDK_RELEASE)
        return ModuleSpec(name, self, is_package=True) if is_left_out else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """The usual kind will do."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update({name: type(name, (), {}) for name in _SERVER_NAMES[module.__name__]})


@cache
def _sdk_version() -> str:
    from importlib.metadata import version

    return version("mcp")
