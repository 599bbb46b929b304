"""Small built-in games, vectorised with NumPy."""
