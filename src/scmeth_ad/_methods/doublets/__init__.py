"""Wells that hold two nuclei."""
