"""The routes under /v1."""

from typing import Annotated, Any

import anyio
from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from fastapi.security import HTTPBearer

from retinue import Answer, Handle, Question, Report, RunSummary, Status, UsageError
from retinue.frontends.service.bodies import Cancelling, Failure, Outcome, Pruning, Steering, Submission
from retinue.frontends.service.runs import Runs
from retinue.frontends.service.streaming import EventStream

_SETTLE_SECONDS = 5
_LARGEST = 2**62  # what SQLite can compare
_FAILURE_IN_JSON = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Failure"}}}}

# The gate checks the token before a body is read. The scheme is here for the OpenAPI document.
router = APIRouter(
    prefix="/v1", dependencies=[Depends(HTTPBearer(auto_error=False))], responses={"4XX": {"model": Failure}}
)


async def _runs(request: Request) -> Runs:
    runs: Runs = request.app.state.runs
    return runs


Served = Annotated[Runs, Depends(_runs)]


async def _found(run_id: str, runs: Served) -> RunSummary:
    try:
        return await runs.find(run_id)
    except UsageError as error:
        raise HTTPException(404, str(error)) from None


Found = Annotated[RunSummary, Depends(_found)]


@router.post("/runs", status_code=201, responses={200: {"model": RunSummary, "description": "The key's earlier run"}})
async def submit(
    submission: Submission,
    runs: Served,
    response: Response,
    idempotency_key: Annotated[str, Header(max_length=255)] = "",
) -> RunSummary:
    """Start a run. The same key gives the same run, also after a restart."""
    run, is_new = await runs.submit(submission, idempotency_key)
    response.status_code = 201 if is_new else 200
    return run


@router.get("/runs")
async def list_runs(
    runs: Served,
    limit: Annotated[int, Query(ge=-_LARGEST, le=_LARGEST)] = 20,
    unfinished: bool = False,
    label: str | None = None,
    conversation: str | None = None,
) -> list[RunSummary]:
    """Newest first. A negative limit is none."""
    return await runs.newest(limit, unfinished, label, conversation)


@router.get("/runs/{run_id}")
async def find_run(run: Found) -> RunSummary:
    """By its id, or by the start or the end of its id."""
    return run


@router.get("/runs/{run_id}/results")
async def results(run: Found, runs: Served, wait: bool = False) -> Outcome:
    """With `wait`, the answer comes when the run has ended."""
    if wait and (handle := runs.orchestrator.handle(run.id)):
        await handle.wait()
    return await runs.outcome(await runs.find(run.id))


@router.get("/runs/{run_id}/events", response_class=EventStream, responses={"4XX": _FAILURE_IN_JSON})
async def events(
    run: Found,
    runs: Served,
    types: Annotated[list[str], Query(alias="type", default_factory=list)],
    after: Annotated[int, Query(ge=0, le=_LARGEST)] = 0,
    last_event_id: Annotated[int, Header(ge=0, le=_LARGEST)] = 0,
    text: bool = False,
    follow: bool = True,
) -> EventStream:
    """The events past `after` or Last-Event-ID: until the run ends, or without `follow` those that it has so far.

    With `text`, also text as it streams.
    """
    return EventStream(runs.events(run.id, max(after, last_event_id), text, types, follow=follow))


@router.post("/runs/{run_id}/steer", status_code=204)
async def steer(run: Found, steering: Steering, runs: Served) -> None:
    """Have a task read a message before its next turn."""
    _going(run, runs).steer(steering.message, steering.task_id)
    await runs.orchestrator.commit()


@router.post("/runs/{run_id}/cancel", status_code=204)
async def cancel(run: Found, runs: Served, cancelling: Cancelling | None = None) -> None:
    """Stop the run, or one task and all under it. A run that has ended stays as it is."""
    task_id = cancelling.task_id if cancelling else None
    if runs.orchestrator.handle(run.id) or (await runs.find(run.id)).status in ("running", "interrupted"):
        handle = _going(run, runs)
        handle.cancel(task_id)
        await runs.orchestrator.commit()
        # So that a caller who looks next finds the run ended.
        with anyio.move_on_after(_SETTLE_SECONDS if task_id is None else 0):
            await handle.wait()
    if task_id is not None and not await runs.has_task(run.id, task_id):
        raise HTTPException(404, f"the run {run.id} has no such task; its events give the tasks' ids")


@router.get("/questions")
async def questions(runs: Served) -> list[Question]:
    """The approvals and other questions that wait for an answer, oldest first."""
    return runs.desk.questions


@router.post("/runs/{run_id}/questions/{question_id}", status_code=204)
async def answer(run: Found, question_id: str, answer: Answer, runs: Served) -> None:
    if not runs.desk.answer(run.id, question_id, answer):
        raise HTTPException(404, "that question is not open: it was answered, or its time ran out")


@router.post("/prune")
async def prune(pruning: Pruning, runs: Served) -> list[RunSummary]:
    """Remove the runs that are older than `days`, and list them."""
    return await runs.orchestrator.prune(pruning.days, interrupted=pruning.interrupted, dry_run=pruning.dry_run)


@router.get("/tools")
async def tools(runs: Served) -> Report:
    """The tools and named agents that the service's selection gives."""
    return await runs.tools()


@router.get("/status")
async def status(runs: Served) -> Status:
    """The tasks, servers and workers at this moment."""
    return runs.orchestrator.status()


def _going(run: RunSummary, runs: Runs) -> Handle[Any]:
    if (handle := runs.orchestrator.handle(run.id)) is None:
        raise HTTPException(409, f"the run {run.id} is not going on in this service")
    return handle
