"""The launchers of ML-Agents' trainer, on Tiltyard's."""

__version__ = "1.1.0"  # the release of Unity's package whose launchers these follow
