"""The names of the slots that more than one module reads or writes."""

FORMAT_VERSION = 1

# .uns[UNS] and its keys
UNS = "scmeth"
VERSION = "format_version"
CONTEXT = "context"
UNIT = "unit"
STEPS = "steps"
SITE_TABLE = "sites"
STORES = "stores"
RELATIVE_STORES = "stores_from_file"
LAZY_LAYERS = "lazy_layers"
LAZY_ORIGINS = "lazy_origins"
MODEL = "model"

# other keys of .uns
DENDROGRAM = "dendrogram_{}"
MADE_FROM = "made_from"
"""A dict in `.uns` that has this key describes the present variables, and goes when they do."""
PCA = "pca"
RANKING = "rank_genes_groups"
PROFILE = "profile"
CNV = "cnv"
LINEAGE = "lineage"

# keys within those
N_SIGNAL = "n_signal"
NOISE_VARIANCE = "noise_variance"
LEVEL_AXIS = "level_axis"
PROJECTION = "projection"
LINKAGE_METHOD = "linkage_method"
DETAILS = [f"{what}_{side}" for what in ("mean", "n_cells", "n_sites") for side in ("group", "reference")]
"""What a ranking, and a table of DMRs, tell of both sides."""
RANKING_FIELDS = {
    "difference": "logfoldchanges",
    **{name: name for name in DETAILS},
    "score": "scores",
    "pvalue": "pvals",
    "qvalue": "pvals_adj",
}
"""For each column of a table of markers, its field in the ranking, as scanpy names it."""

# .obsm and .obsp
CALLS = "calls"
CALLS_ID = "calls_id"
X_CNV = "X_cnv"
X_PCA = "X_pca"
X_JOINT = "X_joint"
NOISE = "noise_{}"
"""For an embedding: half the difference between those from two halves of the genome."""
PROFILE_COVERAGE = "{}_coverage"
DISTANCES = "methylation_distances"

# .obs
N_SITES = "n_sites"
N_METHYLATED = "n_methylated"
N_UNMETHYLATED = "n_unmethylated"
MEAN_METHYLATION = "mean_methylation"
MEAN_METHYLATION_CH = "mean_methylation_ch"
CONVERSION_RATE = "conversion_rate"
GLOBAL_LEVEL = "global_level"
EFFECTIVE_COVERAGE = "effective_coverage"
RELATIVE_COVERAGE = "{}_coverage"
"""For a joint embedding, in place of the effective coverage of one context."""
DOUBLET_SCORE = "doublet_score"
PREDICTED_DOUBLET = "predicted_doublet"
CLUSTER = "cluster"
MARKER_TYPE = "marker_type"
PREDICTED_TYPE = "predicted_type"
N_BLACKLISTED = "n_blacklisted"
N_UNPLACED = "n_unplaced"
SUBPOPULATION = "subpopulation"
LEIDEN = "leiden"
CLONE = "clone"
EPIMUTATION_RATE = "epimutation_rate"
CNV_SCORE = "cnv_score"
PREDICTED_SEX = "predicted_sex"

# .obs or .var
DENDROGRAM_ORDER = "dendrogram_order"
DENDROGRAM_CLUSTER = "dendrogram_cluster"

# .var
COORDINATES = ["chrom", "start", "end"]
N_CELLS = "n_cells"
SCORE = "score"
BASELINE = "baseline"
MEAN = "mean"
VARIANCE = "variance"
VARIANCE_LOWER = "variance_lower"
HIGHLY_VARIABLE = "highly_variable"
HIGHLY_VARIABLE_SCORE = "highly_variable_score"
HIGHLY_VARIABLE_RANK = "highly_variable_rank"
POOLED_MEAN = "pooled_mean"
CELL_VARIANCE = "cell_variance"
MIXTURE = "mixture"
"""The default start of the names of a mixture's columns, tables and layers."""
SUBSET_SPECIFIC = "subset_specific"

# .varm
PCS = "PCs"
PROJECTION_TABLE = "projection_{}"

# .layers
METHYLATED = "methylated"
UNMETHYLATED = "unmethylated"
RATE = "rate"
NORMALIZED = "normalized"
WEIGHT = "weight"
RESIDUAL = "residual"
N_CALLS = "n_calls"
"""The number of calls behind each residual."""
IMPUTED = "imputed"
