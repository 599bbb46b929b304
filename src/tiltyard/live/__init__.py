"""Seeing and steering runs from another process, while they train."""
