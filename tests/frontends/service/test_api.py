"""The HTTP API as any client sees it. The tests share one service, and each scripts prompts of its own."""

import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.model import call, delegate, echo, pause, say
from support.service import TOKEN, Service, lasting_world
from support.world import PATIENCE, wait_for

LIMIT = 300_000


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with lasting_world(tmp_path_factory.mktemp("service")) as world:
        for name in ("db", "docs", "vault"):
            world.server(name)
        world.config |= {"serve": {"max_request_bytes": LIMIT}, "platform_toolsets": {"mcp": ["all"]}}
        service = Service(world, "-t", "db,docs,delegation", "--block", "mcp__docs__drop")
        yield service
        assert (service.stop(signal.SIGTERM), service.log) == (0, "")


@pytest.fixture
def model(service):
    return service.world.model


def test_every_route_in_the_openapi_document_but_the_probes_needs_the_token(service):
    paths = service.get("/openapi.json")["paths"]
    assert {"/v1/runs", "/v1/runs/{run_id}/events", "/metrics"} < paths.keys()
    routes = [(path, method) for path, methods in paths.items() for method in methods]
    for path, method in [*routes, ("/mcp", "post"), ("/openapi.json", "get")]:
        for header in (None, "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer é"):
            status, _ = service.request(path, {} if method == "post" else None, Authorization=header)
            assert status == (200 if path in ("/healthz", "/readyz") else 401), path


def test_answers_fit_the_openapi_document(service, model):
    model.on("document", delegate("leaf"), "done")
    model.on("leaf", "fine")
    run, document = service.submit("document"), service.get("/openapi.json")
    assert service.results(run)[0]["children"][0]["text"] == "fine"
    for path in ("/v1/runs", "/v1/runs/{run_id}", "/v1/runs/{run_id}/results", "/v1/status"):
        schema = document["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema.validate(service.get(path.format(run_id=run)), schema | {"components": document["components"]})


def test_one_key_is_one_run_however_many_send_it(service, model):
    model.on("once", "done")
    body = {"task": "once", "toolsets": "db, docs"}
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda _: service.request("/v1/runs", body, Idempotency_Key="a:b c"), range(6)))
    assert sorted(status for status, _ in answers) == [200] * 5 + [201]
    (run,) = {run["id"] for _, run in answers}
    service.results(run)
    assert len(model.sent("once")) == 1
    for change in ({"task": "once more"}, {"task": None, "tasks": ["once"]}, {"toolsets": "db"}, {"block": "*"}):
        status, failure = service.request("/v1/runs", body | change, Idempotency_Key="a:b c")
        assert status == 409 and run in failure["detail"]


def test_a_stream_is_picked_up_where_it_was_left(service, model):
    model.on("stream", call("mcp__db__echo", text="a\n\ndata: b"), echo)
    run = service.submit("stream")
    events = service.events(run)
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert events[-2]["result"]["text"] == "a\n\ndata: b"
    assert service.events(run, Last_Event_ID="4") == service.events(run, "after=4") == events[4:]
    assert service.events(run, "type=run_finished") == events[-1:]
    assert f"id: {len(events)}\n" in service.get(f"/v1/runs/{run}/events")


def test_a_long_stream_is_whole_and_a_client_may_hang_up_in_it(service, model):
    model.on("flood", sum((call("mcp__db__echo", text=f"{n:9000}") for n in range(300)), say("")), "done")
    run = service.submit("flood")
    service.results(run)
    head = f"GET /v1/runs/{run}/events HTTP/1.1\r\nHost: here\r\nAuthorization: Bearer {TOKEN}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", service.port), PATIENCE) as connection:
        connection.sendall(head.encode())
        assert b"run_started" in connection.makefile("rb").read(5000)
    numbers = [event["seq"] for event in service.events(run)]
    assert len(numbers) > 600 and numbers == list(range(1, len(numbers) + 1))
    assert service.log == ""


def test_an_approval_waits_for_its_answer_and_steering_arrives_meanwhile(service, model):
    model.on("tidy", call("mcp__db__drop"), lambda request: say(request.messages[-1]["content"]))
    for accepted, effects in ((False, 0), (True, 1)):
        run = service.submit("tidy")
        (question,) = wait_for(lambda: service.get("/v1/questions"))
        assert (question["run_id"], question["tool"]) == (run, "mcp__db__drop")
        assert service.request(f"/v1/runs/{run}/steer", {"message": "be brief"})[0] == 204
        path = f"/v1/runs/{run}/questions/{question['id']}"
        assert [service.request(path, {"accepted": accepted})[0] for _ in range(2)] == [204, 404]
        assert "be brief" in service.results(run)[0]["text"]
        assert len(service.world.logged("db", "effect")) == effects
        assert service.request(f"/v1/runs/{run}/steer", {"message": "late"})[0] == 409


def test_one_task_or_a_whole_run_is_cancelled(service, model):
    model.on("linger", pause(60))
    run = service.submit(tasks=["linger 1", "linger 2"])
    wait_for(lambda: len(model.sent("linger")) == 2)
    assert service.request(f"/v1/runs/{run}/cancel", {"task_id": "2"})[0] == 204
    (ended,) = wait_for(lambda: service.get(f"/v1/runs/{run}/results")["results"])
    assert (ended["task_id"], service.get(f"/v1/runs/{run}")["status"]) == ("2", "running")
    assert [service.request(f"/v1/runs/{run}/cancel", b"")[0] for _ in range(2)] == [204, 204]
    assert service.get(f"/v1/runs/{run}")["status"] == "cancelled"


@pytest.mark.parametrize(
    ("fields", "servers"),
    [({}, {"db", "docs"}), ({"toolsets": "all"}, {"db", "docs"}), ({"toolsets": ["docs", "vault", "file"]}, {"docs"})],
)
def test_a_caller_only_narrows(service, model, fields, servers):
    model.on("reach", call("mcp__vault__effect", name="x") + call("read_file", path="a"), "done")
    (result,) = service.results(service.submit("reach", **fields))
    tools = model.sent("reach")[-1].tools
    assert {name.split("__")[1] for name in tools if "__" in name} == servers
    assert not {"read_file", "terminal", "mcp__docs__drop"} & tools.keys()
    assert result["tool_errors"] == 2
    assert not service.world.logged("vault", "start")


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({}, 422, "either `task` or `tasks`"),
        ({"task": " "}, 422, "the goal is empty"),
        ({"task": "x", "yolo": True}, 422, "yolo"),
        ({"task": "x", "base_url": "elsewhere"}, 422, "base_url"),
        ({"task": "x", "workspace": "/"}, 422, "workspace"),
        ({"task": "x", "max_turns": 201}, 400, "at most 200"),
        ({"tasks": ["x"], "max_turns": 101}, 400, "at most 100"),
        ({"tasks": ["x"], "concurrency": 17}, 400, "at most 16"),
        ({"task": "x", "toolsets": "bd"}, 400, "unknown toolset"),
        ({"task": "half \ud83d"}, 422, "surrogate"),
        ({"task": "x", "label": "half \ud83d"}, 422, "label"),
        (b'{"task": "x",}', 422, "JSON"),
        (b"[" * 100_000, 400, "body"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_bad_submission_names_its_fault_and_starts_nothing(service, body, status, cause):
    before = service.get("/v1/runs?limit=1")
    answer = service.request("/v1/runs", body)
    assert (answer[0], answer[1]["usage"]) == (status, True) and cause in answer[1]["detail"]
    assert [run["id"] for run in service.get("/v1/runs?limit=1")] == [run["id"] for run in before]


@pytest.mark.parametrize("path", ["/v1/runs", "/mcp"])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_past_the_limit_is_refused_before_it_has_ended(service, path, chunked):
    head = f"POST {path} HTTP/1.1\r\nHost: here\r\nAuthorization: Bearer {TOKEN}\r\nContent-Type: application/json\r\n"
    rest = f"Transfer-Encoding: chunked\r\n\r\n{2 * LIMIT:x}\r\n{' ' * (LIMIT + 1)}"
    with socket.create_connection(("127.0.0.1", service.port), PATIENCE) as connection:
        connection.sendall((head + (rest if chunked else f"Content-Length: {LIMIT + 1}\r\n\r\n")).encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_mcp_clients_delegate_within_the_services_selection(service, model, mode):
    model.on("over mcp", call("mcp__db__echo", text="hello"), echo)
    async with service.mcp_client(mode) as client:
        listed = json.loads((await client.call_tool("list_toolsets", {})).content[0].text)
        assert listed["toolsets"].keys() == {"mcp-db", "mcp-docs"}
        tasks = [{"goal": "over mcp"}, {"goal": "over mcp", "toolsets": ["vault"]}]
        outcome = (await client.call_tool("delegate_task", {"tasks": tasks})).structured_content
    assert [(r["status"], r["summary"]) for r in outcome["results"]] == [("completed", "hello"), ("failed", "")]
    assert service.get(f"/v1/runs/{outcome['run_id']}")["front_end"] == "mcp"
    assert len(service.world.logged("db", "start")) == 1


def test_metrics_count_what_happened(service, model):
    def scrape():
        families = text_string_to_metric_families(service.get("/metrics"))
        return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}

    model.on("count", call("mcp__db__echo", text="x"), "done")
    before = scrape()
    service.results(service.submit(tasks=["count"] * 3))
    after = scrape()
    growth = {key: value - before.get(key, 0) for key, value in after.items()}
    assert growth["retinue_runs_finished_total", "completed"] == 1
    assert growth["retinue_tasks_finished_total", "completed"] == growth["retinue_tool_calls_total", "ok"] == 3
    assert growth["retinue_tokens_total", "output"] == 6 * 20
    assert after["retinue_server_ready", "db"] == 1 and after["retinue_workers",] >= 1
