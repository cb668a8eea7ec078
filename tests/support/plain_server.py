"""A small stdio MCP server of the handshake era, which logs what it is sent.

Usage: plain_server.py LOG [--boot SECONDS] [--gate FILE] [--stubborn]
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("log")
parser.add_argument("--boot", type=float, default=0)
parser.add_argument("--gate", help="answer nothing until this file exists")
parser.add_argument("--stubborn", action="store_true", help="ignore TERM and the end of input")
options = parser.parse_args()
output = threading.Lock()
tools = {}


def log(event, **fields):
    with Path(options.log).open("a") as file:
        file.write(json.dumps({"event": event, "pid": os.getpid(), **fields}) + "\n")


def send(**message):
    with output:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def tool(**annotations):
    def register(function):
        tools[function.__name__] = (function, annotations)
        return function

    return register


@tool(readOnlyHint=True)
def echo(text="", wait=0, times=1):
    time.sleep(wait)
    return text * times


@tool(readOnlyHint=False)
def effect(name, wait=0, gate=None):
    log("effect", name=name)
    time.sleep(wait)
    while gate and not Path(gate).exists():
        time.sleep(0.01)
    return f"did {name}"


@tool(destructiveHint=True)
def drop():
    log("effect", name="drop")
    return "dropped"


@tool()
def meet(count):
    """Returns only once `count` calls are open together."""
    meetings.setdefault(count, threading.Barrier(count)).wait(20)
    return "met"


@tool()
def environment():
    return json.dumps(dict(os.environ))


@tool()
def grow(name):
    tools[name] = (lambda: f"{name} ran", {})
    send(method="notifications/tools/list_changed")
    return "grown"


@tool()
def spawn(detached=False):
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    child = subprocess.Popen(["sleep", "300"], start_new_session=detached, **quiet)
    log("child", child=child.pid)
    return "spawned"


def answer(request):
    params = request.get("params", {})
    match request["method"]:
        case "initialize":
            about = {"serverInfo": {"name": "plain", "version": "1"}, "capabilities": {"tools": {"listChanged": True}}}
            send(id=request["id"], result={"protocolVersion": "2025-11-25", **about})
        case "tools/list":
            listed = [{"name": n, "inputSchema": {"type": "object"}, "annotations": a} for n, (_, a) in tools.items()]
            send(id=request["id"], result={"tools": listed})
        case "tools/call":
            text = tools[params["name"]][0](**params.get("arguments", {}))
            send(id=request["id"], result={"content": [{"type": "text", "text": text}]})
        case _:
            send(id=request["id"], error={"code": -32601, "message": "Method not found"})


meetings = {}
if options.stubborn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
log("start")
time.sleep(options.boot)
while options.gate and not Path(options.gate).exists():
    time.sleep(0.01)
for line in sys.stdin:
    message = json.loads(line)
    log(message.get("method", "answer"), params=message.get("params"))
    if "id" in message and "method" in message:
        threading.Thread(target=answer, args=[message], daemon=True).start()
while options.stubborn:
    time.sleep(1)
