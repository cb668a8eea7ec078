"""An MCP server of the handshake era that misbehaves to order, and logs what it is sent.

Usage: awkward_server.py LOG SETTINGS, where SETTINGS is a JSON file of `Awkward`'s attributes.
"""

import json
import os
import sys
import threading
import time
from itertools import count
from pathlib import Path
from queue import Queue

READ_ONLY = {"echo", "peek_and_die", "read", "hang"}
TOOLS = [*sorted(READ_ONLY), "append_and_die", "goto", "reply", "raw", "churn", "ask", "overlap", "freeze", "progress"]


class Awkward:
    banner = ""
    noise = 0
    """Bytes to write to stderr at the start and in each call."""
    unknown = "refuse"
    """What it does about a method that it does not know: refuse, ignore or exit."""
    tools = ()
    """More definitions, as they are to be sent. Each answers with its name and arguments."""
    page = 1000
    instructions = None
    broken_while = None
    """It fails to start while this file exists."""
    ids_as_text = False
    wants_roots = False
    """It lists its tools only once it has been told the roots."""
    asks_roots = False
    """It asks for them before it lists its tools, but does not wait."""
    listing_error = None
    """It declares no tools, and answers a request for them with this code."""

    def __init__(self, log, **settings):
        vars(self).update(settings)
        self._log = Path(log)
        usual = [{"name": n, "inputSchema": {}, "annotations": {"readOnlyHint": n in READ_ONLY}} for n in TOOLS]
        self.tools = [*usual, *self.tools]
        self._place, self._open, self._frozen = None, 0, False
        self._answers, self._ids = {}, count(1)

    def log(self, event, **fields):
        with self._log.open("a") as file:
            file.write(json.dumps({"event": event, "pid": os.getpid(), "at": time.time(), **fields}) + "\n")

    def hear(self, message):
        """Returns whether it is a request."""
        self.log(message.get("method", "answer"), id=message.get("id"), params=message.get("params"))
        if "method" not in message:
            self._answers.pop(message["id"]).put(message)
        return "id" in message and "method" in message

    def answer(self, request, write):
        def send(**message):
            if self.ids_as_text and "id" in message:
                message["id"] = str(message["id"])
            write(json.dumps({"jsonrpc": "2.0", **message}))

        params, result = request.get("params") or {}, None
        match request["method"]:
            case _ if self._frozen:
                pass
            case "initialize":
                result = {"protocolVersion": "2025-11-25", "serverInfo": {"name": "awkward", "version": "1"}}
                result |= {"capabilities": {"tools": {"listChanged": True}}, "instructions": self.instructions}
                result |= {"capabilities": {}} if self.listing_error else {}
            case "tools/list" if self.listing_error:
                send(id=request["id"], error={"code": self.listing_error, "message": "No tools"})
            case "tools/list":
                if self.wants_roots:
                    self._call("ask", {"method": "roots/list"}, None, send)
                if self.asks_roots:
                    self._answers[number := f"q{next(self._ids)}"] = Queue()
                    send(id=number, method="roots/list")
                end = int(params.get("cursor") or 0) + self.page
                more = {"nextCursor": str(end)} if end < len(self.tools) else {}
                result = {"tools": self.tools[end - self.page : end], **more}
            case "tools/call" if params["name"] == "raw":
                write(params["arguments"]["line"].replace("ID", str(request["id"])))
            case "tools/call":
                sys.stderr.write("n" * self.noise)
                result = self._call(params["name"], params.get("arguments") or {}, params.get("_meta"), send)
            case _ if self.unknown == "exit":
                os._exit(1)
            case _ if self.unknown == "refuse":
                send(id=request["id"], error={"code": -32601, "message": "Method not found"})
        if isinstance(result, str):
            result = {"content": [{"type": "text", "text": result}]}
        if result is not None:
            send(id=request["id"], result=result)

    def _call(self, name, given, meta, send):
        match name:
            case "echo":
                time.sleep(given.get("wait", 0))
                return given.get("text", "") * given.get("times", 1)
            case _ if name.endswith("_and_die"):
                if self._log.read_text().count('"death"') < given.get("deaths", 1):
                    self.log("death")
                    os._exit(1)
                return "survived"
            case "goto" | "read":
                self._place = given.get("place", self._place)
                return str(self._place)
            case "reply":
                return given["result"]
            case "churn":
                self.tools = [t for t in self.tools if t["name"] != given["remove"]]
                self.tools += [{"name": name, "inputSchema": {}} for name in given["add"]]
                for _ in range(200):
                    send(method="notifications/tools/list_changed")
                return "churned"
            case "ask":
                while given.get("gate") and not Path(given["gate"]).exists():
                    time.sleep(0.01)
                answer = self._answers[number := f"q{next(self._ids)}"] = Queue()
                send(id=number, method=given["method"], params=given.get("params", {}))
                return json.dumps((got := answer.get()).get("result") or got["error"])
            case "overlap":
                self._open += 1
                time.sleep(0.02)
                together, self._open = self._open, self._open - 1
                return str(together)
            case "progress":
                step = {"progressToken": meta["progressToken"], "progress": 1, "total": 2, "message": "half"}
                send(method="notifications/progress", params=step)
                time.sleep(0.05)
                return "done"
            case "freeze" | "hang":
                self._frozen = name == "freeze"
                return None
        return json.dumps([name, given])


def main():
    server = Awkward(sys.argv[1], **json.loads(Path(sys.argv[2]).read_text()))
    server.log("start")
    if server.broken_while and Path(server.broken_while).exists():
        sys.exit(f"cannot open the database with {os.environ.get('DB_TOKEN')}")
    output = threading.Lock()

    def write(line):
        with output:
            print(line, flush=True)

    sys.stdout.write(server.banner)
    sys.stderr.write("n" * server.noise)
    for line in sys.stdin:
        if server.hear(message := json.loads(line)):
            threading.Thread(target=server.answer, args=[message, write], daemon=True).start()


if __name__ == "__main__":
    main()
