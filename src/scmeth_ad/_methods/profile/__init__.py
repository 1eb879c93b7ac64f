"""Methylation along the genome: around a set of features, and through one locus."""
