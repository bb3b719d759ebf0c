"""The one stream of training pairs: where each comes from, and the filters that all pass."""
