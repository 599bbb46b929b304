"""What agents saw and did, stored for learners."""
