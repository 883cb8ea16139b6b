"""Collects what the library warns of, for a run's summary."""

import logging

_MOST_WARNINGS = 100


class Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []
        logging.getLogger("spec_slam").addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if len(self.messages) < _MOST_WARNINGS:
            self.messages.append(record.getMessage())
