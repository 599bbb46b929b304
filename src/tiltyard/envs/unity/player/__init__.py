"""The game's side of the protocol, which `tiltyard player` plays."""
