"""Descent, from single CpGs that flipped in an ancestor."""
