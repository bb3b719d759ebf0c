"""Decide which pieces come and go. `planning.py` is the way in."""
