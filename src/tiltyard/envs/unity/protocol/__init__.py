"""The formats in which Unity and a trainer talk."""
