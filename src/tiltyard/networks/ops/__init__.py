"""The operations that networks are written with, and the ways to carry them out."""
