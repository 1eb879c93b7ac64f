"""Calls on disk: the manifest, its volumes, adding cells, and reading them back."""
