"""Playing models against each other."""
