"""Names for cells: from gene scores and marker lists, or from the methylomes of known types."""
