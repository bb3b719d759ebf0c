"""The typed record of a run."""
