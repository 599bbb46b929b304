"""Choosing how many copies or players of a game to run, from a short trial of it."""
