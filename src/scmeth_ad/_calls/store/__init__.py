"""Calls on disk: the manifest, its batches, adding cells, and reading them back."""
