"""Structured logs on standard error, ours and the libraries' alike."""

import logging
import sys
from enum import StrEnum

from subsched.cli.output import printable


class LogFormat(StrEnum):
    AUTO = "auto"
    JSON = "json"
    TEXT = "text"


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def configure_logs(form: LogFormat, level: LogLevel) -> None:
    import structlog
    from structlog.typing import EventDict, Processor

    def escape_event(_: object, __: str, entry: EventDict) -> EventDict:
        return {**entry, "event": printable(str(entry["event"]))}

    on_terminal = sys.stderr.isatty()
    rendering: list[Processor] = [structlog.processors.JSONRenderer()]
    if form is LogFormat.TEXT or (form is LogFormat.AUTO and on_terminal):
        # Values are shown as their repr, so that users' text cannot forge a line or steer the terminal.
        rendering = [escape_event, structlog.dev.ConsoleRenderer(colors=on_terminal, repr_native_str=True)]
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[
                structlog.stdlib.add_log_level,
                structlog.processors.TimeStamper(fmt="iso", key="timestamp"),
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                structlog.processors.format_exc_info,  # plain, since local variables may hold secrets
                *rendering,
            ]
        )
    )
    threshold = logging.getLevelNamesMapping()[level.upper()]
    # Below warnings the libraries only talk about themselves.
    logging.basicConfig(handlers=[handler], level=max(threshold, logging.WARNING), force=True)
    logging.captureWarnings(True)
    own_logger = logging.getLogger("subsched")
    own_logger.setLevel(threshold)
    structlog.configure(
        processors=[structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(threshold),
        logger_factory=lambda *_: own_logger,
    )
