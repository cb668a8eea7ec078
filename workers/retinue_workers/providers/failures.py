"""Sorts a provider's errors into the few kinds that call for different handling."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from pydantic_core import from_json

from retinue_protocol.messages import FailureKind

_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) (is )?too long|request_too_large|request too large for"
    r"|exceeds the maximum number of tokens|maximum (prompt|model) length|model token limit|range of input length"
    r"|prompt token count of",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance is too low|API key not valid|API_KEY_INVALID")
_ABOUT_THE_INPUT = re.compile(r"image|policy|content_filter|mismatch")
_LAST_WORD = re.compile(r"(?<![\w.+/=-])[\w.+/=-]++\Z")
_STATUS_OF_TYPE = {
    "authentication_error": 401,
    "invalid_api_key": 401,
    "billing_error": 402,
    "permission_error": 403,
    "invalid_request_error": 400,
    "not_found_error": 404,
    "invalid_prompt": 400,
    "context_length_exceeded": 400,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
}


class ModelError(Exception):
    def __init__(self, kind: FailureKind, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after


def from_response(status: int, headers: Mapping[str, str], body: str) -> ModelError:
    detail: Any = body
    with suppress(ValueError):
        detail = from_json(body)
    if 300 <= status < 400:
        detail = "a redirect, which is not followed because the key would go with it; set base_url to the new address"
    wait = _retry_after(headers)
    kind = "throttled" if status == 503 and wait else _kind(status, body)
    advice = "; check the model's name, and base_url, which usually ends in /v1" if status in (404, 405) else ""
    return ModelError(kind, f"HTTP {status}: {_message(detail)}{advice}", wait)


def from_event(error: Any) -> ModelError:
    """For an error that arrives inside a stream which began with 200."""
    labels = [error.get("code"), error.get("type")] if isinstance(error, dict) else []
    status = next((status for status in map(_status_of, labels) if 400 <= status < 600), 500)
    return ModelError(_kind(status, str(error)), f"an error in the stream: {_message(error)}")


def excerpt(text: str, most: int) -> str:
    """Never cut inside a word: half of an echoed key would no longer be recognised and hidden."""
    text = " ".join(text.split())
    return text if len(text) <= most else _LAST_WORD.sub("", text[:most]) + "…"


def _status_of(label: object) -> int:
    if (text := str(label)).isdecimal():
        return int(text)
    return _STATUS_OF_TYPE.get(text) or (400 if _ABOUT_THE_INPUT.search(text) else 0)


def _kind(status: int, text: str) -> FailureKind:
    if status in (401, 402) or _NO_CREDIT.search(text):
        return "denied"
    # No wait lets through a request that is larger than the whole allowance of tokens for a minute.
    if status == 529 or (status == 429 and "Request too large for" not in text):
        return "throttled"
    if status == 413 or _OVERFLOW.search(text):
        return "overflow"
    return "transient" if status in (408, 409) or status >= 500 else "rejected"


def _message(detail: Any) -> str:
    if isinstance(detail, list) and detail:
        return _message(detail[0])
    if isinstance(detail, dict) and (inner := detail.get("error") or detail.get("message")):
        # OpenRouter's own message says only that the provider behind it failed.
        raw = metadata.get("raw") if isinstance(metadata := detail.get("metadata"), dict) else None
        return _message(f"{inner}: {raw}" if raw else inner)
    return excerpt(str(detail), 1000)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            seconds = float(headers[name]) * unit
            return max(seconds, 0) if math.isfinite(seconds) else None
    with suppress(KeyError, ValueError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0)
    return None
