"""What speed.py, overheads.py and learning.py share: running a trainer, and measuring it."""
