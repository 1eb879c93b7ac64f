"""Principal components of cells with gaps in their data."""
