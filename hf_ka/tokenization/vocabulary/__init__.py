"""Read a stock tokenizer into one common form, and write it back with other pieces."""
