"""Logs are JSON, one event a line, on standard error. They name things and never quote keys or data."""

import logging
import traceback
from datetime import UTC, datetime

import orjson

_logger = logging.getLogger("fitline")


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            line["error"] = type(error).__name__
            line["traceback"] = [
                f"{frame.filename}:{frame.lineno} in {frame.name}"
                for frame in traceback.extract_tb(error.__traceback__)
            ]
            # An exception's own text often quotes the value that caused it.
            if _logger.isEnabledFor(logging.DEBUG):
                line["message"] = ascii(error)
        return orjson.dumps(line, default=str).decode()


def configure_logs(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    _logger.setLevel(level.upper())


def log(event: str, **fields: object) -> None:
    _logger.info(event, extra={"fields": fields})


def log_warning(event: str, **fields: object) -> None:
    _logger.warning(event, extra={"fields": fields})


def log_error(event: str, error: BaseException, **fields: object) -> None:
    _logger.error(event, exc_info=error, extra={"fields": fields})
