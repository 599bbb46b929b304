"""Loggers that print to standard output, with one level for them all."""

import logging
import sys
from logging import CRITICAL, DEBUG, ERROR, FATAL, INFO, NOTSET, WARNING

from tiltyard.system.installation import explain_missing_names

__all__ = [
    "CRITICAL",
    "DEBUG",
    "ERROR",
    "FATAL",
    "INFO",
    "NOTSET",
    "WARNING",
    "get_logger",
    "set_log_level",
]

_handler = logging.StreamHandler(sys.stdout)
_handler.setFormatter(logging.Formatter("[%(levelname)s] %(message)s"))
_names: set[str] = set()


def get_logger(name: str) -> logging.Logger:
    logger = logging.getLogger(name)
    logger.addHandler(_handler)
    if _handler.level != NOTSET:
        logger.setLevel(_handler.level)
    _names.add(name)
    return logger


def set_log_level(log_level: int) -> None:
    """Apply to every logger from `get_logger`, and to the messages about the connection."""
    _handler.setLevel(log_level)
    for name in (*_names, "mlagents_envs", "tiltyard.envs.unity"):
        get_logger(name).setLevel(log_level)


__getattr__ = explain_missing_names(
    __name__,
    ["DATE_FORMAT", "DEBUG_LOG_FORMAT", "LOG_FORMAT"],
    "Give your own handler a logging.Formatter.",
)
