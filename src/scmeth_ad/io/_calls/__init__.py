"""From the files that methylation callers write to the calls of cells."""
