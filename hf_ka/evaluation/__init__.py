"""Decode dev and test sets, and score them."""
