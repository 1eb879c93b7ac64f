"""Whether chosen regions fall on a kind of feature more often than matched ones."""
