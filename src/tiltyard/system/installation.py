"""Noticing Unity's own Python packages, whose files and commands have the same names as ours."""

from importlib import metadata


def clash_with_mlagents() -> str | None:
    """A warning for the user if Unity's `mlagents_envs` is installed, as its trainer requires."""
    try:
        version = metadata.version("mlagents_envs")
    except metadata.PackageNotFoundError:
        return None
    return (
        f"Unity's mlagents_envs {version} is installed beside Tiltyard, which has its own "
        "mlagents_envs and mlagents-learn, so you may be running a mixture of the two. Run "
        "`pip uninstall mlagents mlagents_envs tiltyard`, then install Tiltyard again."
    )
