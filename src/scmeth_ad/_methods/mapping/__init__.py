"""Placing new cells in the embedding of a reference, and giving them its labels."""
