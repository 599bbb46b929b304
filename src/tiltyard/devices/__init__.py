"""Where networks run and buffers live."""
