"""The loop that joins an environment, policies and learners."""
