"""Many runs at once: several seeds, and searches."""
