"""The low-level Python API of Unity ML-Agents, on Tiltyard's connection to the game."""

import warnings

from tiltyard.system.installation import clash_with_mlagents

__version__ = "1.1.0"  # the release of Unity's package whose API this follows

if _clash := clash_with_mlagents():
    warnings.warn(_clash, RuntimeWarning, stacklevel=2)
