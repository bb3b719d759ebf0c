"""What a round can do: score, adapt, learn from teachers, change the vocabulary. And what those steps share."""
