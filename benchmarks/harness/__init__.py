"""What the benchmark scripts share: running a trainer, measuring it, and scoring its models."""
