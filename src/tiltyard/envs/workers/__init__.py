"""Copies of a Gymnasium or PettingZoo game, stepped in other processes."""
