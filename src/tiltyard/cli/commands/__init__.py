"""The subcommands of `tiltyard`. Each has `add_arguments` and `run`."""
