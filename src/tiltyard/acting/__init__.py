"""Playing a network: in training, and as an exported model."""
