"""Plumbing with no knowledge of methylation."""
