"""A run's statistics, charts, timings and analytics events."""
