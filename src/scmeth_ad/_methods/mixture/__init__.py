"""The beta mixture and the variance between cells (Luo et al. 2018)."""
