"""The distributions of frozen models at the student's tokens, and their stores on disk."""
