"""Standing in for Unity's own Python packages, whose files and commands have the same names."""

import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from importlib import metadata


def clash_with_mlagents() -> str | None:
    """A warning for the user if Unity's `mlagents_envs` is installed, as its trainer requires."""
    try:
        version = metadata.version("mlagents_envs")
    except metadata.PackageNotFoundError:
        return None
    return (
        f"Unity's mlagents_envs {version} is installed beside Tiltyard, which has its own "
        "mlagents and mlagents_envs, so you may be running a mixture of the two. Run "
        "`pip uninstall mlagents mlagents_envs tiltyard`, then install Tiltyard again."
    )


def explain_missing_modules(package: str, advice: Mapping[str, str]) -> None:
    """Make a failed import from `package` say what to use. `advice` is by the name's beginning."""
    sys.meta_path.append(_LastFinder(package, advice))


def explain_missing_names(
    module: str, names: Collection[str], advice: str
) -> Callable[[str], object]:
    """A module's `__getattr__`. An import would replace the words of an AttributeError."""

    def missing(name: str) -> object:
        if name in names:
            raise ImportError(f"Tiltyard's {module} has no {name}. {advice}")
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return missing


@dataclass
class _LastFinder:
    package: str
    advice: Mapping[str, str]

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        package, dot, inner = name.partition(".")
        if package == self.package and dot:
            nearest = max(filter(inner.startswith, self.advice), key=len)
            # With a `name`, `from package import module` would put Python's own words in its place.
            raise ModuleNotFoundError(f"Tiltyard does not include {name}. {self.advice[nearest]}")
