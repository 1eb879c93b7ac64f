"""Regions and genes from BED, GTF and GFF3 files and from tables."""

from .genes import gene_models
from .gtf import is_gtf, read_exons
from .reading import (
    Regions,
    describe,
    downstream_distances,
    locate_regions,
    named_as_in,
    no_shared_chromosome,
    on_minus_strand,
    own_regions,
    read_regions,
)

__all__ = [
    "Regions",
    "describe",
    "downstream_distances",
    "gene_models",
    "is_gtf",
    "locate_regions",
    "named_as_in",
    "no_shared_chromosome",
    "on_minus_strand",
    "own_regions",
    "read_exons",
    "read_regions",
]
