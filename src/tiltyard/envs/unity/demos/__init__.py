"""Recordings in Unity's `.demo` format."""
