"""Finding bugs in a game by playing it: `tiltyard playtest`."""
