"""JSON logging, one object per line. Text from a request is never logged."""

import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any

from pythonjsonlogger.core import RESERVED_ATTRS
from pythonjsonlogger.json import JsonFormatter

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class RedactingFormatter(JsonFormatter):
    def add_fields(
        self, log_data: dict[str, Any], record: logging.LogRecord, message_dict: dict[str, Any]
    ) -> None:
        created_at = datetime.fromtimestamp(record.created, UTC)
        log_data["time"] = created_at.isoformat(timespec="milliseconds")
        log_data["level"] = record.levelname.lower()
        # message_dict holds the formatted exception, whose text may quote a name.
        super().add_fields(log_data, record, {})
        if current_id := request_id.get():
            log_data["request_id"] = current_id
        if record.exc_info and (error := record.exc_info[1]):
            log_data["error"] = type(error.__cause__ or error).__name__
            log_data["trace"] = [
                f"{PurePath(frame.filename).name}:{frame.lineno} {frame.name}"
                for frame in traceback.extract_tb(error.__traceback__)
            ]


def configure_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(RedactingFormatter(reserved_attrs=[*RESERVED_ATTRS, "color_message"]))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("faceroll").setLevel(level.upper())
