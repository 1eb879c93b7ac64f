"""Binding motifs in the sequences of regions: where they lie, and what goes with them."""
