"""The search for regions in which cells differ."""
