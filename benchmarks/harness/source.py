"""A digest of source code, by which results are cached."""

import hashlib
from pathlib import Path

import tiltyard

SOURCE = Path(tiltyard.__file__).parent


def digest(*packages: Path) -> str:
    """Every module counts, so that a change costs a run and never leaves a stale result."""
    total = hashlib.sha256()
    for package in packages:
        for path in sorted(package.rglob("*.py")):
            total.update(f"{path.relative_to(package)}\0".encode() + path.read_bytes())
    return total.hexdigest()[:16]
