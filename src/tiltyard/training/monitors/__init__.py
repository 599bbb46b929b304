"""What a run reports and saves as it goes."""
