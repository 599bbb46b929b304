"""Adapters and judges for published games. Each module needs its own game's package."""
