"""Errors whose messages are safe to show and to log: none quotes patient data."""

from collections.abc import Iterable, Mapping
from typing import Any


class ChartlensError(Exception):
    status = 500
    code = "error"


class InputError(ChartlensError):
    status = 422
    code = "bad_input"


class TooLargeError(InputError):
    status = 413
    code = "too_large"


class UnauthenticatedError(ChartlensError):
    status = 401
    code = "unauthenticated"


class ForbiddenError(ChartlensError):
    status = 403
    code = "forbidden"


class NotFoundError(ChartlensError):
    status = 404
    code = "not_found"


class ConflictError(ChartlensError):
    status = 409
    code = "conflict"


class BusyError(ChartlensError):
    status = 429
    code = "busy"
    retry_after = 60  # seconds


class SetupError(ChartlensError):
    """Settings, keys, the schema or the model are missing or do not fit together."""

    code = "setup"


class UnavailableError(ChartlensError):
    """Worth trying again."""

    status = 503
    code = "unavailable"


class TamperedError(ChartlensError):
    """Stored data fails its authentication."""

    code = "tampered"


def explain(problems: Iterable[Mapping[str, Any]]) -> str:
    """pydantic's findings by field, without the offending values that it would quote."""
    lines = []
    for problem in problems:
        field = ".".join(str(step) for step in problem["loc"] if step != "[key]")
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            message = "there is no such setting; check its spelling and indentation"
        lines.append(f"{field}: {message}" if field else message)
    return "; ".join(lines)
