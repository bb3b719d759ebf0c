"""Talking to a chat server: one request, and the answers that are kept on disk."""
