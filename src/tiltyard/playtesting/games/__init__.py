"""Games that can start from any seed, and whose errors, crashes and hangs are results."""
