"""Regions against the expression of nearby genes in the same cells."""
