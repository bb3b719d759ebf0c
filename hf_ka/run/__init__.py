"""A run: its folder, its rounds and their text, and the loop over the steps of a round."""
