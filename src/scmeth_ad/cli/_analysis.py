"""The steps of `scmeth run`, from cells with calls to results."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import get, pp, tl
from .._data import slots
from .._data.batches import batch_numbers
from .._data.calls import is_store_backed
from .._data.embedding import uns_key
from .._data.record import become, is_non_cpg, step_parameters
from .._support.checks import TooLittleDataError
from ..report import CELL, Results, marker_direction, singlet_clusters
from ..tl._lineage import why_no_lineage
from ._cells import drop_failed_cells, drop_unconverted_cells, names_beside
from ._checks import Genes, check_columns
from ._console import about, note, say
from ._naming import Reference, score_genes

MIN_CELLS_FOR_GRAPH = 50
MAX_CELLS_FOR_TREE = 5000
MIXTURE_WINDOWS, MIXTURE_ENTRIES = (2_000, 20_000), 2**26
"""The fewest and the most windows. Between those, so many covered cells in all take about a minute."""
MAX_DENSE_ENTRIES = 25_000_000


@dataclass(frozen=True)
class Settings:
    """The options of `scmeth run` that shape the analysis."""

    min_sites: int | None = None
    min_conversion: float | None = None
    max_methylation_ch: float | None = None
    size: int | None = None
    step: int | None = None
    n_top: int = 1000
    resolution: float = 0.5
    umap: bool = True
    clones: bool = False
    batch_key: tuple[str, ...] = ()
    color: tuple[str, ...] = ()
    figure_format: str = "png"
    n_jobs: int | None = None

    @property
    def columns(self) -> list[tuple[str, str | None]]:
        """Each option that names a column of the cells, with that name."""
        return [*(("--batch-key", key) for key in self.batch_key), *(("--color", key) for key in self.color)]


@dataclass(frozen=True)
class Given:
    """What the files of `--genes`, `--regions`, `--reference` and `--markers` hold."""

    genes: Genes | None = None
    regions: Genes | None = None
    reference: Reference | None = None
    markers: dict[str, list[str]] | None = None


def analyse(contexts: Mapping[str, AnnData], sheet: pd.DataFrame, given: Given, settings: Settings) -> Results:
    """Run every step that the data allow. The first context leads, and becomes the cells x windows result.

    The sheet's columns join `.obs` only at the end, so that no step overwrites one or takes it for a result.
    """
    lead, adata = next(iter(contexts.items()))
    check_columns(settings.columns, [*adata.obs, *sheet])
    metrics, every_cell = list(adata.obs), AnnData(obs=adata.obs.copy())
    left_out = drop_failed_cells(adata, settings.min_sites)
    left_out |= drop_unconverted_cells(adata, settings.min_conversion, settings.max_methylation_ch)
    for other in contexts.values():
        if other.n_obs > adata.n_obs:
            become(other, other[adata.obs_names].copy())
    for table in filter(None, (given.genes, given.regions)):
        table.check(adata)
    lent = [key for key in dict.fromkeys(settings.batch_key) if key not in metrics]
    for key, cells in product(lent, contexts.values()):
        cells.obs[key] = sheet[key]
    batch_numbers(adata, settings.batch_key)

    embedded, genes, markers = _run_steps(contexts, given, settings)

    regions = embedded.pop(lead, None)
    further = [*embedded.values(), *([] if genes is None else [genes])]
    for key in lent:
        if not adata.obs[key].equals(sheet[key].loc[adata.obs_names]):
            raise ValueError(f"--batch-key {key} is also the name of a result. Rename that column of the sample sheet.")
    found = [key for key in adata.obs if key not in lent]
    for other in further:  # which keep their own metrics
        other.obs = adata.obs.assign(**other.obs.filter(found))
    names = names_beside(sheet.columns, [CELL, *found])
    for result in (every_cell, adata, regions, *further):
        if result is not None:
            result.obs = result.obs.drop(columns=lent, errors="ignore").join(sheet.rename(columns=names))
    color = [key if key in metrics else names[key] for key in settings.color]
    batch = [key if key in metrics else names[key] for key in dict.fromkeys(settings.batch_key)]
    return Results(every_cell, adata, regions, markers, found, color, batch, left_out, embedded, genes)


def _run_steps(
    contexts: Mapping[str, AnnData], given: Given, settings: Settings
) -> tuple[dict[str, AnnData], AnnData | None, pd.DataFrame | None]:
    """Each context's regions, the genes' scores, and the markers."""
    lead, adata = next(iter(contexts.items()))
    if given.reference is not None:
        adata.obs = adata.obs.assign(**given.reference.name(contexts, settings.n_jobs))
    _rank_windows(adata, settings)
    if settings.clones:
        _find_clones(adata, settings)
    with _optional("The beta mixture"):
        _fit_mixture(adata, settings)
    embedded, genes, markers = dict[str, AnnData](), None, None
    for name, cells in contexts.items():
        if name == lead or embedded:
            with (
                _optional("The embedding" if name == lead else f"The context {name}"),
                about(name if len(contexts) > 1 else None),
            ):
                embedded[name] = _embed(name, cells, given, settings)
    if (regions := embedded.get(lead)) is not None:
        _group_cells(embedded, settings)
        clusters = regions.obs[slots.CLUSTER]
        regions.obs[slots.CLUSTER] = singlet_clusters(regions)
        if given.genes is not None and given.markers is not None:
            genes = score_genes(contexts, regions.obs[slots.CLUSTER], given.genes, given.markers, settings.n_jobs)
            genes.obs[slots.CLUSTER], regions.obs[slots.MARKER_TYPE] = clusters, genes.obs[slots.MARKER_TYPE]
            if genes.n_obs * genes.n_vars <= MAX_DENSE_ENTRIES:
                pp.normalize(genes, n_jobs=settings.n_jobs)
        with _optional("The search for markers"):
            markers = _find_markers(regions, lead, settings)
        regions.obs[slots.CLUSTER] = clusters
        adata.obs, adata.obsm = regions.obs.copy(), dict(regions.obsm)
    if regions is None or is_store_backed(adata):  # or else it gets them when it is opened
        _add_rates(adata, settings)
    for result in embedded.values():
        _add_rates(result, settings)
    return embedded, genes, markers


def _add_rates(adata: AnnData, settings: Settings) -> None:
    if is_store_backed(adata) or adata.n_obs * adata.n_vars <= MAX_DENSE_ENTRIES:
        pp.rates(adata, n_jobs=settings.n_jobs)


@contextmanager
def _optional(step: str) -> Iterator[None]:
    """Data too sparse for one step should still get the results of the others. Any other fault stops the run."""
    try:
        yield
    except TooLittleDataError as error:
        note(f"{step} was skipped. {error}")


def _min_cells(adata: AnnData) -> int:
    """The cells that must cover a window: the usual five, or half of a very small set."""
    return int(np.clip(adata.n_obs // 2, 2, 5))


def _rank_windows(adata: AnnData, settings: Settings) -> None:
    size = settings.size or (100_000 if is_non_cpg(adata) else 3000)
    step = settings.step or (size if is_non_cpg(adata) else max(1, size // 5))
    say(f"Counting {adata.obs[slots.N_SITES].sum():,} calls of {adata.n_obs:,} cells in windows")
    pp.window_counts(adata, size=size, step=step, n_jobs=settings.n_jobs)
    say(f"Ranking {adata.n_vars:,} windows by variance")
    pp.highly_variable_sites(adata, n_top=settings.n_top, min_cells=_min_cells(adata), n_jobs=settings.n_jobs)
    if adata.n_obs <= MAX_CELLS_FOR_TREE:  # beyond that, the figures cluster a subsample
        tl.distances(adata, n_jobs=settings.n_jobs)
        tl.dendrogram(adata, n_clusters=2, n_jobs=settings.n_jobs)


def _find_clones(adata: AnnData, settings: Settings) -> None:
    say("Finding copy numbers and clones")
    with _optional("Copy number"):
        tl.copy_number(adata, batch_key=settings.batch_key, n_jobs=settings.n_jobs)
    if reason := why_no_lineage(adata):
        note(f"The tree of descent was skipped. {reason}")
        return
    with _optional("The tree of descent"):
        tl.lineage(adata, groupby=settings.batch_key, n_jobs=settings.n_jobs)


def _fit_mixture(adata: AnnData, settings: Settings) -> None:
    rank = adata.var[slots.HIGHLY_VARIABLE_SCORE].rank(ascending=False, method="first")
    entries = adata.var[slots.N_CELLS][rank.dropna().sort_values().index].cumsum()
    tested = (rank <= np.clip((entries <= MIXTURE_ENTRIES).sum(), *MIXTURE_WINDOWS)).to_numpy()
    say(f"Fitting the beta mixture in the {tested.sum():,} most variable windows")
    tl.beta_mixture(adata, mask_var=tested, n_jobs=settings.n_jobs)
    tl.subpopulations(adata)


def _embed(context: str, cells: AnnData, given: Given, settings: Settings) -> AnnData:
    if given.regions is None:
        say(f"Finding variable regions in {context}")
        regions = pp.variable_regions(
            cells, min_cells=_min_cells(cells), batch_key=settings.batch_key, n_jobs=settings.n_jobs, copy=True
        )
    else:
        regions = pp.region_counts(cells, given.regions.table, n_jobs=settings.n_jobs, copy=True)
    assert regions is not None
    say(f"Embedding the cells by {regions.n_vars:,} regions")
    tl.pca(regions, batch_key=settings.batch_key, n_jobs=settings.n_jobs)
    if given.genes is not None:
        tl.annotate(regions, given.genes.table)
    return regions


def _group_cells(embedded: Mapping[str, AnnData], settings: Settings) -> None:
    """Doublets and clusters, from all contexts together. They are written into the first."""
    regions, key = next(iter(embedded.values())), slots.X_JOINT if len(embedded) > 1 else slots.X_PCA
    if len(embedded) > 1:
        tl.joint_pca(embedded)
    say("Flagging doublets and clustering")
    tl.doublets(regions, use_rep=key)
    tl.cluster(regions, use_rep=key)
    if regions.n_obs >= MIN_CELLS_FOR_GRAPH:
        _use_graph(embedded, key, settings)


def _use_graph(embedded: Mapping[str, AnnData], key: str, settings: Settings) -> None:
    """UMAP, and Leiden's partition, which is for cutting up gradients."""
    from ._graph import find_neighbors, leiden, umap

    regions = next(iter(embedded.values()))
    n_signal = int(regions.uns[uns_key(key)][slots.N_SIGNAL])
    # In very few dimensions, Leiden cuts each cloud of cells into pieces.
    find_neighbors(regions, key, min(max(n_signal, 10), regions.obsm[key].shape[1]), settings.n_jobs)
    if settings.umap:
        regions.obsm["X_umap"] = umap(regions)
    if any(step_parameters(own, "variable_regions").get("structure_found", n_signal) for own in embedded.values()):
        regions.obs[slots.LEIDEN] = leiden(regions, settings.resolution)
    else:  # Leiden would cut even one cloud into pieces
        regions.obs[slots.LEIDEN] = pd.Categorical.from_codes(np.where(regions.obs[slots.CLUSTER].isna(), -1, 0), ["0"])


def _find_markers(regions: AnnData, context: str, settings: Settings) -> pd.DataFrame | None:
    n_clusters = regions.obs[slots.CLUSTER].nunique()
    if n_clusters < 2:
        say("The cells form one cluster, so there are no markers.")
        return None
    say(f"Ranking markers of {n_clusters} clusters")
    tl.rank_regions_groups(
        regions,
        slots.CLUSTER,
        direction=marker_direction(context),
        batch_key=settings.batch_key,
        n_jobs=settings.n_jobs,
    )
    return get.markers(regions, max_qvalue=0.05)
