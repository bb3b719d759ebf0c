"""What a candidate must pass to replace the student, with a file for each check."""
