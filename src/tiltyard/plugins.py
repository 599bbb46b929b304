"""What a plug-in trainer type is given. Like `tiltyard.__all__`, these names are public."""

from tiltyard.learners.plugin import Batch, Optimizer, Toolkit

__all__ = ["Batch", "Optimizer", "Toolkit"]
