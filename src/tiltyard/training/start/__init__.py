"""Checks that come before any game is launched. They need no torch."""
