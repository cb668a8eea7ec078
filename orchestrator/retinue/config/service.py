"""The parts of the config that `retinue serve` and `retinue cron` read."""

from typing import Annotated

from pydantic import Field, PositiveInt

from retinue.config.section import Section


class ServeConfig(Section):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65_535)] = 7410
    listen: str | None = None
    """Where remote workers join."""
    max_request_bytes: PositiveInt = 16 * 2**20


class CronConfig(Section):
    passed_over = ("wrap_response",)

    jobs: tuple[object, ...] = ()
