"""Finding out why a game does not learn: a recorder gathers evidence, and rules read it."""
