import json
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

import anyio.to_thread
import pytest
from playwright.sync_api import expect, sync_playwright

from support.model import Model, call, delegate, echo, pause, say
from support.programs import need
from support.service import TOKEN, Service
from support.world import PATIENCE, wait_for, workers_of

ON_LOOPBACK_ALONE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
MARKUP = "<img src=/marker onerror=alert(1)><script>alert(2)</script>&amp;"
ASKING_SERVER = Path(__file__).with_name("asking_server.py")


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"), args=ON_LOOPBACK_ALONE)


@pytest.fixture
def model():
    # Playwright keeps an event loop running in this thread, so the model has to set up its own in another.
    with ThreadPoolExecutor() as elsewhere:
        model = elsewhere.submit(Model).result()
    yield model
    model.close()


@pytest.fixture
def page(browser):
    """The test fails if a script does, or if the page goes against its own content security policy."""
    faults = []
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        yield page
    assert [fault for fault in faults if not str(fault).startswith("Failed to load resource")] == []


def sign_in(page, service, address=""):
    page.goto(f"{service.url}/{address}")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def fact(page, name):
    return page.locator(f"dt:text-is('{name}') + dd")


def rows(page):
    return page.get_by_role("listbox", name="Tasks").get_by_role("option")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def set_hidden(page, is_hidden):
    """A browser without windows never hides a tab by itself."""
    page.evaluate("value => Object.defineProperty(document, 'hidden', {value, configurable: true})", is_hidden)
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def test_the_token_opens_the_page_and_stays_in_its_tab(world, page):
    world.server("db")
    world.config["mcp_servers"]["broken"] = {"command": "no-such-program"}
    service = Service(world)
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    policy = page.goto(service.url).headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy

    page.get_by_label("Token").fill("not the token")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("not the service's token")
    page.get_by_label("Token").fill(f" {TOKEN} ")
    press(page, "Sign in")
    expect(page.get_by_role("main")).to_contain_text("No runs yet")
    page.reload()
    servers = page.get_by_role("region", name="Servers").get_by_role("listitem")
    expect(servers).to_contain_text(["dbready7 tools", "brokenfailed"])
    expect(servers.last).to_contain_text("no-such-program")
    expect(page.get_by_role("region", name="Workers")).to_contain_text("ready0 of")
    assert all(address.startswith(service.url) and TOKEN not in address for address in addresses)
    assert page.context.storage_state() == {"cookies": [], "origins": []}

    page.goto(f"{service.url}/#run=gone")
    expect(page.get_by_role("main")).to_contain_text("the journal has no run 'gone'")
    colours = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2

    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_focused()
    assert page.evaluate("sessionStorage.length") == 0
    sign_in(page, service)
    service.token = world.environment["RETINUE_TOKEN"] = "another-token-that-only-tests-use"
    service.restart()
    expect(page.get_by_label("Token")).to_be_visible()


def test_a_run_is_watched_approved_and_cancelled_and_its_text_stays_text(world, model, page):
    world.server("db")
    world.config["model"]["price"] = {"input": 100, "output": 500}
    world.config["approvals"] = {"ask": ["mcp__db__effect"]}
    model.on("lead", delegate(f"write {MARKUP}", "stall 1", "stall 2"), "over")
    effects = [call("mcp__db__effect", name=name) for name in (2**63 + 1, "a\u202eb", MARKUP, "unasked")]
    model.on("write", *effects, say(MARKUP + "x" * 5000 + "the end"))
    model.on("stall", pause(600))
    service = Service(world, "--workers", 2)
    wait_for(lambda: len(service.get("/v1/status")["workers"]) == 2)
    sign_in(page, service)
    run_id = service.submit(f"lead {MARKUP}", label=MARKUP)

    expect(rows(page)).to_contain_text(["waiting", "asking", "running", "running"])
    expect(page.locator("#lanes .row")).to_have_count(2)
    expect(page).to_have_title("(1) Retinue")
    question = page.get_by_role("region", name="Waiting for you")
    expect(question).to_contain_text('"name": 9223372036854775809')
    question.get_by_role("link", name=f"Task 1.1: write {MARKUP}").click()
    press(page, "Approve")
    expect(question).to_contain_text("a\\u{202e}b")
    press(page, "Deny")
    expect(question).to_contain_text(MARKUP + '"')
    press(page, "Approve this tool for the run")
    expect(rows(page).nth(1)).to_contain_text("$0.1000completed")
    assert [entry["name"] for entry in world.logged("db", "effect")] == [2**63 + 1, MARKUP, "unasked"]
    expect(question).to_be_hidden()

    transcript = page.get_by_role("region", name="Transcript")
    expect(transcript.locator("summary")).to_contain_text(["9223372036854775809", "failed", MARKUP, "unasked"])
    transcript.locator("summary").nth(2).click()
    expect(transcript.get_by_text(f"did {MARKUP}")).to_be_visible()
    expect(transcript).not_to_contain_text("the end")
    transcript.get_by_role("button", name="Show more").click()
    expect(transcript).to_contain_text("the end")
    expect(page.get_by_role("navigation").get_by_role("link")).to_contain_text(f"lead {MARKUP}")
    assert page.locator("body script, img[src*=marker]").count() == 0

    rows(page).nth(2).click()
    page.once("dialog", lambda dialog: dialog.dismiss())
    press(page, "Cancel run")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Cancel task")
    expect(rows(page)).to_contain_text(["waiting", "completed", "cancelled", "running"])
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Cancel run")
    expect(fact(page, "Status")).to_have_text("cancelled")
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    assert service.get(f"/v1/runs/{run_id}")["usage"]["cost"] == pytest.approx(0.12)
    expect(fact(page, "Cost")).to_have_text("$0.1200")


def test_questions_of_every_kind_are_answered(world, model, page):
    world.config["mcp_servers"] = {"desk": {"command": sys.executable, "args": ["-S", str(ASKING_SERVER)]}}
    fields = {
        "name": {"type": "string", "title": MARKUP},
        "seats": {"type": "integer", "minimum": 1},
        "window": {"type": "boolean", "default": True},
        "meal": {"type": "string", "oneOf": [{"const": "v", "title": "Vegan"}, {"const": "f", "title": "Fish"}]},
        "extras": {"type": "array", "items": {"type": "string", "enum": ["bag", "wifi", "lounge"]}},
        "note": {"type": "string"},
    }
    form = {"requestedSchema": {"type": "object", "properties": fields, "required": ["name"]}}
    model.on("choose", call("clarify", question="Which?", choices=["red", MARKUP]), echo)
    model.on("name", call("clarify", question="Who?"), echo)
    model.on("book", call("mcp__desk__ask", message="Book", **form), echo)
    model.on("visit", lambda r: call("mcp__desk__ask", message="Visit", mode="url", url=r.goal.split()[1]), echo)
    service = Service(world, "-t", "clarify,desk")
    first = service.submit("choose")
    wait_for(lambda: service.get("/v1/questions"))
    second = service.submit("name")
    sign_in(page, service)

    def answer_of(run_id):
        return json.loads(service.results(run_id)[0]["text"])

    question = page.get_by_role("region", name="Waiting for you")
    expect(question).to_contain_text("(1 of 2)")
    press(page, "Next question")
    question.get_by_label("Your answer").fill("Ada")
    page.keyboard.press("Enter")
    expect(question).to_be_focused()  # and not a button, which a second Enter would press
    press(page, MARKUP)
    assert [answer_of(run_id)[0]["answer"] for run_id in (first, second)] == [MARKUP, "Ada"]

    run_id = service.submit("book")
    press(page, "Send")  # refused, since the name is required
    question.get_by_label(MARKUP).fill("Ada")
    question.get_by_label("seats").fill("2")
    question.get_by_label("window").uncheck()
    question.get_by_label("meal").select_option(label="Fish")
    question.get_by_label("extras").select_option(label=["bag", "lounge"])
    press(page, "Send")
    values = {"name": "Ada", "seats": 2, "window": False, "meal": "f", "extras": ["bag", "lounge"]}
    assert answer_of(run_id) == {"action": "accept", "content": values}

    for url, links, button, action in [
        (service.url, 1, "Done", "accept"),
        ("javascript:void(0)", 0, "Decline", "decline"),
    ]:
        run_id = service.submit(f"visit {url}")
        expect(question).to_contain_text(f"Visit{url}")
        expect(question.get_by_role("link", name="Open this address")).to_have_count(links)
        press(page, button)
        assert answer_of(run_id)["action"] == action


def test_the_page_follows_a_run_through_a_lost_worker_and_a_restart(world, model, page):
    world.server("db")
    released = threading.Event()

    async def held(_):
        await anyio.to_thread.run_sync(released.wait, 100, abandon_on_cancel=True)
        return "at last"

    model.on("go", call("mcp__db__echo", text="once"), held)
    service = Service(world, "--workers", 1)
    page.clock.set_system_time(datetime.now() + timedelta(hours=5))
    sign_in(page, service, f"#run={service.submit('go')[-6:]}")
    transcript = page.get_by_role("region", name="Transcript")
    try:
        expect(fact(page, "Tool calls")).to_have_text("1")
        assert " h " not in fact(page, "Time").inner_text()
        wait_for(lambda: len(model.sent()) == 2)
        workers_of(service.process.pid)[0].kill()
        expect(transcript.get_by_role("listitem")).to_contain_text(["Attempt 1 was lost", "Attempt 2 on"])
        service.stop(signal.SIGKILL)
        expect(page.get_by_role("banner")).to_contain_text("the service does not answer")
    finally:
        released.set()
    service.start()
    expect(fact(page, "Status")).to_have_text("completed")
    expect(page.get_by_role("banner")).not_to_contain_text("does not answer")
    expect(transcript.get_by_text("at last")).to_have_count(1)
    expect(transcript.locator("summary")).to_have_count(1)
    assert [fact(page, name).inner_text() for name in ("Requests", "Tokens in", "Cost")] == ["2", "200", "unknown"]


def test_a_run_of_another_process_is_shown_and_seen_to_be_interrupted(world, model, page):
    model.on("go", pause(600))
    service = Service(world)
    sign_in(page, service)
    command = world.start("-z", "go")
    expect(rows(page)).to_contain_text(["running"])
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Cancel run")
    expect(page.get_by_role("alert")).to_contain_text("is not going on in this service")
    command.kill()
    expect(rows(page)).to_contain_text(["interrupted"])
    model.on("go", "resumed")
    assert world.cli("resume").returncode == 0
    expect(page.get_by_role("region", name="Transcript")).to_contain_text("resumedcompleted")


def test_two_thousand_tasks_can_be_searched_and_walked_by_keyboard(world, model, page):
    world.config["delegation"] = {"max_concurrent_children": 100}
    model.on("row", lambda request: f"answer to {request.goal}")
    model.on("row 1234", pause(600))
    service = Service(world, "--workers", 1)
    run_id = service.submit(tasks=[f"row {number}" for number in range(1, 2001)])
    sign_in(page, service)
    expect(fact(page, "Tasks ended")).to_have_text("1,999 of 2,000", timeout=90_000)
    assert 10 < rows(page).count() < 50

    page.get_by_label("Status").focus()
    for key in ("Tab", "End", "ArrowUp"):
        page.keyboard.press(key)
    chosen = page.locator("[aria-selected=true]")
    expect(chosen).to_contain_text("row 1999")
    expect(chosen).to_be_in_viewport()
    assert page.url.endswith(f"#run={run_id}&task=1999")
    page.reload()
    expect(page.get_by_role("region", name="Transcript")).to_contain_text("answer to row 1999")
    expect(chosen).to_be_in_viewport()

    expect(fact(page, "Tasks ended")).to_have_text("1,999 of 2,000")
    page.get_by_label("Find tasks").fill("ROW 123")
    expect(rows(page)).to_have_count(11)
    page.get_by_label("Status").select_option("running")
    expect(rows(page)).to_have_text(["1234row 1234running"])

    # In the background a tab gives up its stream, and later it catches up.
    with page.expect_event("requestfailed", lambda request: "/events" in request.url):
        set_hidden(page, True)
    service.request(f"/v1/runs/{run_id}/cancel", {})
    set_hidden(page, False)
    expect(page.get_by_role("region", name="Timeline")).to_contain_text("0 of 2,000 tasks")
