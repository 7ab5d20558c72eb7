"""Logging for every program: one JSON object a line, or plain text.

Fields passed as `extra={...}` become keys of the JSON object, or `key=value` pairs after the text.
"""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Any

from cosched.settings.common import Log

_STANDARD = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}
# Text from users must not start a line of its own, or move the cursor.
_ESCAPES = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160), 0x2028, 0x2029)}
_encode = json.JSONEncoder(default=str).encode


def configure(settings: Log) -> None:
    """Send all logging, warnings included, to standard error."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter() if settings.format == "json" else TextFormatter())
    logging.basicConfig(level=settings.level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    # No line shows these, and the logging manual gives this way to save looking them up.
    logging._srcfile, logging.logThreads, logging.logMultiprocessing = None, False, False
    logging.getLogger("urllib3").setLevel(logging.ERROR)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": _time(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        entry |= {key: value for key, value in _fields(record).items() if key not in entry}
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return _encode(entry)


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        pairs = "".join(f" {key}={value}" for key, value in _fields(record).items())
        line = f"{_time(record)} {record.levelname:<7} {record.getMessage()}{pairs}".translate(_ESCAPES)
        if record.exc_info:
            trace = self.formatException(record.exc_info).split("\n")
            line += "".join(f"\n    {part.translate(_ESCAPES)}" for part in trace)
        return line


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    return {key: value for key, value in vars(record).items() if key not in _STANDARD}
