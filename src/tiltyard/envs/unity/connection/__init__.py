"""Starting players and staying connected to them."""
