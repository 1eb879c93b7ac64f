"""Genomic coordinates and calls as plain arrays."""
