"""Scoring synthetic contrasts against acquired ones."""
