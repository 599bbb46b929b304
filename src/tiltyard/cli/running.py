"""How every command reports failure. Exit status: 0 done or stopped, 1 failed, 2 bad arguments."""

import errno
import logging
import signal
import traceback
from argparse import Namespace
from collections.abc import Callable

from tiltyard.console import printable
from tiltyard.errors import TiltyardError
from tiltyard.system.runtime import explaining_dll_errors
from tiltyard.training.interrupts import STOP_SIGNALS


def run_command(run: Callable[[Namespace], int], args: Namespace) -> int:
    from tiltyard.system.installation import clash_with_mlagents

    class Formatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return printable(f"[{record.levelname}] {record.getMessage()}")

    # Standard output is for results. Training prints there through a console of its own.
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter())
    logger = logging.getLogger("tiltyard")
    logger.addHandler(handler)
    level = logger.level
    logger.setLevel(logging.INFO)
    # Being asked to stop is no failure, by whichever signal.
    stoppable = [each for each in STOP_SIGNALS if signal.getsignal(each) == signal.SIG_DFL]
    for number in stoppable:
        signal.signal(number, signal.default_int_handler)
    try:
        if clash := clash_with_mlagents():
            logger.warning("%s", clash)
        with explaining_dll_errors():
            return run(args)
    except KeyboardInterrupt:
        return 0
    except TiltyardError as error:
        if getattr(args, "debug", False):
            traceback.print_exc()
        logger.error("%s", error)
        return 1
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:  # which even asking whether a file exists can raise
            raise
        logger.error("The path %s is too long. Use a shorter name.", error.filename)
        return 1
    finally:
        for number in stoppable:
            signal.signal(number, signal.SIG_DFL)
        logger.removeHandler(handler)
        logger.setLevel(level)
