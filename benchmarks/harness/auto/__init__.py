"""The parts of auto.py."""
