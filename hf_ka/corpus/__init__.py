"""Tokenised pairs, addressed by row, and their batches."""
