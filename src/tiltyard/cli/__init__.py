"""The commands. Each is a thin shell over a public function."""
