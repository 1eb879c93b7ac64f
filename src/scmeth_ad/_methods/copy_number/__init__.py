"""Copy number, from how many calls lie along the genome."""
