"""The machine: cores, child processes, temporary folders and installed packages."""
