"""Actors and critics, as torch modules and as ONNX graphs."""
