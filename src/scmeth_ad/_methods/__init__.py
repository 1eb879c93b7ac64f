"""One folder for each method, with its formulas and its passes over the calls. Nothing here knows AnnData."""
