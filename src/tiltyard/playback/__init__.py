"""Playing finished models, to score, film or record them."""
