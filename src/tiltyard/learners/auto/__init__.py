"""The two learners of `trainer_type: auto`, and their parts."""
