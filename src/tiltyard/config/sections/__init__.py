"""The typed sections of a config."""
