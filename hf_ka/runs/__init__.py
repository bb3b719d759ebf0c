"""The run folder: its lock, its setup, and committing and resuming stages."""
