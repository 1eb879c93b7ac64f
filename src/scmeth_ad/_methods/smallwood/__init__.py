"""Rates, variance and weighted clustering (Smallwood et al. 2014)."""
