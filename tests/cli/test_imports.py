import ast
from importlib.util import find_spec
from pathlib import Path

from retinue.cli import imports
from support.model import call, echo


def test_a_command_calls_a_tool_without_loading_the_sdks_server(world, model):
    world.server("a")
    model.on("Go", call("mcp__a__echo", text="heard"), echo)
    done = world.cli("-z", "Go", "-t", "a", env=world.environment | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "heard" in done.stdout
    assert "mcp.client.session" in imported and not imported & {"starlette", "uvicorn", "mcp.server.lowlevel"}


def test_the_placeholders_are_just_what_the_sdks_client_imports_from_its_server():
    sdk, wanted = Path(find_spec("mcp").origin).parent, set()
    for file in [*sdk.glob("*.py"), *sdk.glob("client/**/*.py"), *sdk.glob("shared/**/*.py")]:
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom):
                module = f"mcp.{node.module}" if node.level else node.module
                wanted |= {(module, alias.name) for alias in node.names if module.startswith("mcp.server")}
    assert wanted == {(module, name) for module, names in imports._SERVER_NAMES.items() for name in names}
