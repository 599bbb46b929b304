"""Gradients that are written by hand, where autograd's bookkeeping costs more than its sums."""
