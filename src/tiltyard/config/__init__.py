"""Typed settings, and reading them from files and flags."""
