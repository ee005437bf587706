"""JSON logs. An unexpected error is logged by type and place: its message may quote a note."""

import logging
import sys
import traceback
from pathlib import Path
from types import FrameType
from typing import Any

import structlog
from structlog.typing import EventDict

from .errors import ChartlensError


def describe(error: BaseException) -> str:
    if isinstance(error, ChartlensError):
        return str(error)
    kind = type(error).__name__
    if error.__cause__:
        kind += f" ({type(error.__cause__).__name__})"
    # Where it was raised, and then the way there through this project: libraries nest deeply.
    frames = [*traceback.walk_tb(error.__traceback__)][::-1]
    ours = [(frame, line) for frame, line in frames[1:] if _is_ours(frame)]
    trail = (f"{Path(f.f_code.co_filename).name}:{line}" for f, line in (*frames[:1], *ours[:5]))
    return f"{kind} at {' < '.join(trail)}"


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("chartlens")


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
