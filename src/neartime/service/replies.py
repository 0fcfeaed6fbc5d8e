"""Replies as JSON, and every error in the one form `{"detail": "field: what is wrong"}`."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, Final

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from neartime.model.errors import InputError
from neartime.service.errors import Refusal
from neartime.store.database import StateError

_LONGEST_DETAIL: Final = 4_000
_PROBLEMS_TOLD: Final = 5
PRIVATE: Final = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def reply(value: object, status: int = HTTPStatus.OK) -> Response:
    """Takes dataclasses, and unlike FastAPI's own, file names that are not valid Unicode."""
    return Response(json.dumps(value, default=vars), status, PRIVATE, "application/json")


def problem(status: int, detail: object) -> Response:
    return reply({"detail": str(detail)[:_LONGEST_DETAIL]}, status)


def add_error_replies(app: FastAPI) -> None:
    async def answer(request: Request, error: Exception) -> Response:
        match error:
            case RequestValidationError():
                lines = map(_describe, error.errors()[:_PROBLEMS_TOLD])
                return problem(HTTPStatus.UNPROCESSABLE_ENTITY, "\n".join(lines))
            case HTTPException():
                return problem(error.status_code, error.detail)
            case Refusal():
                return problem(error.status, error)
            case StateError() | ConnectionError():
                return problem(HTTPStatus.SERVICE_UNAVAILABLE, error)
        return problem(HTTPStatus.UNPROCESSABLE_ENTITY, error)

    for kind in (RequestValidationError, HTTPException, InputError, ConnectionError):
        app.add_exception_handler(kind, answer)


def _describe(error: Mapping[str, Any]) -> str:
    place, context = [str(step) for step in error["loc"]], error.get("ctx", {})
    if error["type"] == "json_invalid":
        return f"body: not valid JSON: {context.get('error', '')}"
    if place == ["body"] and error["type"] != "unknown_key":
        return "body: expected a JSON object, sent with Content-Type: application/json"
    if error["type"] == "unknown_key":
        place.append(str(context["key"]))
    return f"{'.'.join(place[1:] or place)}: {error['msg'].removeprefix('Value error, ')}"
