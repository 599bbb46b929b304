"""Commands on stored files: exporting a checkpoint, inspecting a file, upgrading a config."""
