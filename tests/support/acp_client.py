"""A bare editor on a real `retinue acp`. It takes every line of standard output for protocol."""

import json
from itertools import count


class RefusedError(Exception):
    pass


class Editor:
    def __init__(self, world, *words, can=None):
        """`words` are the command's options, and `can` is the editor's capabilities."""
        self.heard = []
        self.answer = lambda request: choose("reject_once")
        """Gives the result for a request from the agent, or None to leave it open."""
        self._world = world
        self._ids = count(1)
        with (world.folder / "acp.err").open("w") as errors:
            self.process = world.start("acp", *words, cwd=world.folder, stderr=errors)
        self.about = self.request("initialize", protocolVersion=1, clientCapabilities=can or {})

    def write(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def send(self, method, **params):
        self.write(id=(number := next(self._ids)), method=method, params=params)
        return number

    def until(self, condition):
        """Read until the condition holds."""
        while not (found := condition()):
            line = self.process.stdout.readline()
            assert line, self.errors
            self.heard.append(message := json.loads(line))
            if "method" in message and "id" in message and (result := self.answer(message["params"])) is not None:
                self.write(id=message["id"], result=result)
        return found

    def result(self, number):
        def is_reply(message):
            return "method" not in message and message["id"] == number

        reply = next(filter(is_reply, self.heard), None) or self.until(
            lambda: self.heard and is_reply(self.heard[-1]) and self.heard[-1]
        )
        if "error" in reply:
            raise RefusedError(reply["error"]["message"])
        return reply["result"]

    def request(self, method, **params):
        return self.result(self.send(method, **params))

    def open(self, *servers, method="session/new", **params):
        """Returns the session's id."""
        params = {"cwd": str(self._world.workspace), "mcpServers": list(servers), **params}
        return self.request(method, **params).get("sessionId", params.get("sessionId"))

    def begin(self, session, *parts):
        prompt = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
        return self.send("session/prompt", sessionId=session, prompt=prompt)

    def prompt(self, session, *parts):
        """Forgets what was heard before. Returns the stop reason."""
        self.heard.clear()
        return self.result(self.begin(session, *parts))["stopReason"]

    def cancel(self, session):
        self.write(method="session/cancel", params={"sessionId": session})

    def sent(self, method):
        return [message["params"] for message in self.heard if message.get("method") == method]

    def updates(self, kind, session=None):
        sent = [note["update"] for note in self.sent("session/update") if session in (None, note["sessionId"])]
        return [update for update in sent if update["sessionUpdate"] == kind]

    def said(self, session=None):
        return "".join(update["content"]["text"] for update in self.updates("agent_message_chunk", session))

    def cards(self, session=None):
        """Each tool call as it now stands, by its title."""
        cards = {update["toolCallId"]: dict(update) for update in self.updates("tool_call", session)}
        for update in self.updates("tool_call_update", session):
            cards[update["toolCallId"]] |= update
        return {card["title"]: card for card in cards.values()}

    @property
    def errors(self):
        return (self._world.folder / "acp.err").read_text()

    def close(self):
        self.heard += map(json.loads, self.process.communicate(timeout=30)[0].splitlines())
        assert (self.process.returncode, "Traceback" in self.errors) == (0, False), self.errors


def choose(option):
    return {"outcome": {"outcome": "selected", "optionId": option}}


def own_server(world, name, **env):
    """A plain server that the editor supplies, and that the config does not have."""
    world.server(name)
    entry = world.config["mcp_servers"].pop(name)
    return {"name": name, **entry, "env": [{"name": key, "value": value} for key, value in env.items()]}
