"""Stages, teachers, stores and the trainer."""
