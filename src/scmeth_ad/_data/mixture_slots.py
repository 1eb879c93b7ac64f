"""The names of the mixture's further slots."""

# .var
N_CELLS = "mixture_n_cells"
OWN_PVALUE = "mixture_own_pvalue"
BIC = "mixture_bic"
BIC_SINGLE = "mixture_bic_single"
DIFFERENCE = "mixture_difference"
GAP = "mixture_gap"
CONVERGED = "mixture_converged"
MODULE = "mixture_module"

# .varm
LEVELS = "mixture_levels"
SIZES = "mixture_sizes"
