"""Failures that the user can fix. Commands print them without a traceback."""


class TiltyardError(Exception):
    """Its message gives the cause and the fix."""


class ConfigError(TiltyardError):
    """A setting, from a file or a flag, cannot be used."""


class GameError(TiltyardError):
    """An environment could not be started, or broke down."""


class RunError(TiltyardError):
    """A results folder, checkpoint or model cannot be read or written."""
