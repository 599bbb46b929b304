"""Unity players on the nodes of a Ray cluster."""
