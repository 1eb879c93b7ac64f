"""Clusters that the data support."""
