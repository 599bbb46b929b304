"""Collectors in processes of their own, on this machine or on others."""
