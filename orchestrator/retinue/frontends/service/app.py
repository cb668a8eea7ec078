"""The web application: the API, the probes, the metrics, the page and the MCP endpoint."""

import anyio
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from retinue import RetinueError, UsageError, __version__
from retinue.frontends.service import api
from retinue.frontends.service.bodies import Failure, faults_in
from retinue.frontends.service.metrics import Metrics
from retinue.frontends.service.page import mount_page
from retinue.frontends.service.runs import KeyReusedError, Runs


def build_app(runs: Runs, warm: anyio.Event) -> FastAPI:
    # The framework's own documentation pages would load their scripts from a CDN.
    app = FastAPI(
        title="Retinue",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        max_body_size=runs.orchestrator.config.serve.max_request_bytes,
        exception_handlers=dict.fromkeys((RetinueError, RequestValidationError, HTTPException), _explain),
    )
    app.state.runs = runs
    app.include_router(api.router)
    mount_page(app)
    metrics = Metrics(runs)
    runs.orchestrator.listen(metrics.count)

    @app.get("/healthz", response_class=PlainTextResponse)
    async def health() -> str:
        """The process answers. It needs no token."""
        return "ok\n"

    @app.get("/readyz", response_class=PlainTextResponse, responses={503: {"description": "It is still starting"}})
    async def readiness() -> Response:
        """Its own workers have started, and each selected server has been tried. It needs no token."""
        return PlainTextResponse("ready\n") if warm.is_set() else PlainTextResponse("starting\n", 503)

    @app.get("/metrics", response_class=PlainTextResponse)
    async def scrape() -> Response:
        """In Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


async def _explain(_: Request, error: Exception) -> Response:
    """Every failure has one shape, and none repeats the request's text."""
    if isinstance(error, HTTPException):
        code, detail = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        code, detail = 422, faults_in(error.errors())
    else:
        code = 409 if isinstance(error, KeyReusedError) else 400 if isinstance(error, UsageError) else 500
        detail = str(error)
    return JSONResponse(Failure(detail=detail, usage=code < 500).model_dump(), code)
