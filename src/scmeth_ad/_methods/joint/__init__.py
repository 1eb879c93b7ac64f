"""One embedding from those of several contexts."""
