"""JSON logs. Each line says which request or region the process was working on."""

import logging
from contextvars import ContextVar

from pythonjsonlogger.json import JsonFormatter

context: ContextVar[dict[str, object]] = ContextVar("context")


def _with_context(record: logging.LogRecord) -> bool:
    vars(record).update(context.get({}))
    return True


def start(level: str) -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_with_context)
    names = {"levelname": "level", "name": "logger"}
    handler.setFormatter(
        JsonFormatter(["levelname", "name", "message"], rename_fields=names, timestamp="time")
    )
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger(__package__).setLevel(level)
