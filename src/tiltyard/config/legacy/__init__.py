"""The formats of earlier ML-Agents releases, and of grimagents."""
