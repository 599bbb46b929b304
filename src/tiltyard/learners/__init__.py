"""Algorithms that turn batches of experience into better networks."""
