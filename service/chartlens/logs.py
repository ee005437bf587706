"""JSON logs. An unexpected error is logged by type and place: its message may quote a note."""

import logging
import sys
import traceback
from pathlib import Path
from typing import Any

import structlog
from structlog.typing import EventDict

from .errors import ChartlensError


def describe(error: BaseException) -> str:
    if isinstance(error, ChartlensError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)[-6:]
    trail = " < ".join(f"{Path(f.filename).name}:{f.lineno}" for f in reversed(frames))
    return f"{type(error).__name__} at {trail}"


def _without_messages(_logger: Any, _level: str, event: EventDict) -> EventDict:
    if info := event.pop("exc_info", None):
        error = info[1] if isinstance(info, tuple) else sys.exception()
        event["error"] = describe(error) if error else None
    return event


def configure_logging() -> None:
    """Send this package's log and its libraries' to stderr, all through the same filter."""
    stamp = [structlog.stdlib.add_log_level, structlog.processors.TimeStamper(fmt="iso")]
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=stamp,  # type: ignore[arg-type]
            processors=[
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                _without_messages,
                structlog.processors.JSONRenderer(default=str),
            ],
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for package in ("chartlens", "chartlens_workers"):
        logging.getLogger(package).setLevel(logging.INFO)
    structlog.configure(
        processors=[*stamp, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],  # type: ignore[list-item]
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
