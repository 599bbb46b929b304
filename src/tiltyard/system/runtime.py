"""Explaining a missing Visual C++ runtime, which torch and onnxruntime need on Windows."""

from collections.abc import Iterator
from contextlib import contextmanager

from tiltyard.errors import TiltyardError

_LOAD_ERRORS = 126, 127, 1114  # a DLL is missing, lacks a function, or fails as it starts


@contextmanager
def explaining_dll_errors() -> Iterator[None]:
    try:
        yield
    except (ImportError, OSError) as error:
        # Some libraries raise an error of their own, which quotes Python's.
        quoted = [line.strip() for line in str(error).splitlines() if "DLL load failed" in line]
        if not (quoted or getattr(error, "winerror", None) in _LOAD_ERRORS):
            raise
        raise TiltyardError(
            "Windows cannot load a library. Usually the Microsoft Visual C++ Redistributable is "
            "missing or too old. Install it from https://aka.ms/vs/17/release/vc_redist.x64.exe, "
            f"and try again. The error was: {quoted[0] if quoted else error}"
        ) from error
