"""Running jobs on a Ray cluster, whose nodes share no files with this machine."""
