"""Taking over the results of Unity's own trainer, `mlagents-learn`."""
