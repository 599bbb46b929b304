"""Reading finished runs, and showing them."""
