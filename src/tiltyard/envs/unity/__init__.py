"""Unity's ML-Agents protocol."""
