"""Serves the files in page/. They hold no data, so the gate asks no token for them."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

_FILES = Path(__file__).with_name("page")


def mount_page(app: FastAPI) -> None:
    app.mount("/page", StaticFiles(directory=_FILES))

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_FILES / "index.html")
