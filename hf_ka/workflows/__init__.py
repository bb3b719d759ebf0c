"""The public verbs: accumulate, extend, screen and view_tokens. Each reads as its steps."""
