"""The results folder: checkpoints, models and statistics."""
