"""The low-level Python API of Unity ML-Agents, on Tiltyard's connection to the game."""

import warnings

from tiltyard.system.installation import clash_with_mlagents, explain_missing_modules

__version__ = "1.1.0"  # the release of Unity's package whose API this follows
__release_tag__ = "release_22"

_PASS_A_BUILD = (
    "Tiltyard downloads no games. Download or make the build, and pass its path to "
    "UnityEnvironment(file_name=...)."
)

explain_missing_modules(
    __name__,
    {
        "": "Use UnityEnvironment and its side channels. To test without Unity, give it "
        "tiltyard-player as its build.",
        "envs.": _PASS_A_BUILD,
        "registry.": _PASS_A_BUILD,
    },
)

if _clash := clash_with_mlagents():
    warnings.warn(_clash, RuntimeWarning, stacklevel=2)
