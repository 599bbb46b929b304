"""PettingZoo games, parallel or turn-based."""
