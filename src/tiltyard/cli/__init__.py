"""The commands. Each is a thin shell over a public function."""

import sys

# Every program imports this package first, so a Ctrl-C while the rest loads prints no traceback.
_report = sys.excepthook
sys.excepthook = lambda kind, *details: (
    None if issubclass(kind, KeyboardInterrupt) else _report(kind, *details)
)
