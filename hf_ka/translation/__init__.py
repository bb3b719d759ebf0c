"""Translate users' text: whole lines and catalogs, with placeholders, tags and several sentences."""
