"""How good a behavior is: in training, and when the model to ship is chosen."""
