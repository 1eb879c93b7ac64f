"""The steps of `scmeth run`, from cells with calls to results."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import get, pp, tl
from .._data import slots
from .._data.batches import batch_numbers
from .._data.calls import is_store_backed
from .._data.record import is_non_cpg, step_parameters
from .._support.checks import TooLittleDataError
from ..pl._trees import MAX_CELLS
from ..report import CELL, Results
from ..tl._lineage import why_no_lineage
from ._cells import drop_failed_cells, names_beside
from ._checks import Genes, check_columns
from ._console import note, say

MIN_CELLS_FOR_GRAPH = 50
MIXTURE_WINDOWS = 20_000
MAX_DENSE_ENTRIES = 25_000_000


@dataclass(frozen=True)
class Settings:
    """The options of `scmeth run` that shape the analysis."""

    min_sites: int | None = None
    size: int | None = None
    step: int | None = None
    n_top: int = 1000
    resolution: float = 0.5
    umap: bool = True
    clones: bool = False
    batch_key: str | None = None
    color: tuple[str, ...] = ()
    n_jobs: int | None = None

    @property
    def columns(self) -> list[tuple[str, str | None]]:
        """Each option that names a column of the cells, with that name."""
        return [("--batch-key", self.batch_key), *(("--color", key) for key in self.color)]


def analyse(adata: AnnData, sheet: pd.DataFrame, genes: Genes | None, settings: Settings) -> Results:
    """Run every step that the data allow. `adata` becomes the cells x windows result.

    The sheet's columns join `.obs` only at the end, so that no step overwrites one or takes it for a result.
    """
    check_columns(settings.columns, [*adata.obs, *sheet])
    metrics, every_cell = list(adata.obs), AnnData(obs=adata.obs.copy())
    drop_failed_cells(adata, settings.min_sites)
    if genes is not None:
        genes.check(adata)
    lent = [key for key in [settings.batch_key] if key is not None and key not in metrics]
    for key in lent:
        adata.obs[key] = sheet[key]
    batch_numbers(adata, settings.batch_key)

    regions, markers = _run_steps(adata, genes, settings)

    for key in lent:
        if not adata.obs[key].equals(sheet[key].loc[adata.obs_names]):
            raise ValueError(f"--batch-key {key} is also the name of a result. Rename that column of the sample sheet.")
    found = [key for key in adata.obs if key not in lent]
    names = names_beside(sheet.columns, [CELL, *found])
    for result in (every_cell, adata, regions):
        if result is not None:
            result.obs = result.obs.drop(columns=lent, errors="ignore").join(sheet.rename(columns=names))
    color = [key if key in metrics else names[key] for key in settings.color]
    return Results(every_cell, adata, regions, markers, found, color, [names[key] for key in lent])


def _run_steps(adata: AnnData, genes: Genes | None, settings: Settings) -> tuple[AnnData | None, pd.DataFrame | None]:
    _rank_windows(adata, settings)
    if settings.clones:
        _find_clones(adata, settings)
    with _optional("The beta mixture"):
        _fit_mixture(adata, settings)
    regions = markers = None
    with _optional("The embedding"):
        regions = _embed(adata, settings)
    if regions is not None and genes is not None:
        tl.annotate(regions, genes.table)
    if regions is not None:
        say("Clustering")
        tl.cluster(regions)
        if regions.n_obs >= MIN_CELLS_FOR_GRAPH:
            _use_graph(regions, settings)
        with _optional("The search for markers"):
            markers = _find_markers(regions, settings)
        adata.obs, adata.obsm = regions.obs.copy(), dict(regions.obsm)
    for result in (adata, regions):
        if result is not None and (is_store_backed(result) or result.n_obs * result.n_vars <= MAX_DENSE_ENTRIES):
            pp.rates(result, n_jobs=settings.n_jobs)
    return regions, markers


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
    if adata.n_obs <= MAX_CELLS:  # beyond that, the figures cluster a subsample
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
    tested = (rank <= MIXTURE_WINDOWS).to_numpy()
    say(f"Fitting the beta mixture in the {tested.sum():,} most variable windows")
    tl.beta_mixture(adata, mask_var=tested, n_jobs=settings.n_jobs)
    tl.subpopulations(adata)


def _embed(windows: AnnData, settings: Settings) -> AnnData:
    say("Finding variable regions")
    regions = pp.variable_regions(
        windows, min_cells=_min_cells(windows), batch_key=settings.batch_key, n_jobs=settings.n_jobs, copy=True
    )
    assert regions is not None
    say(f"Embedding the cells by {regions.n_vars:,} regions")
    tl.pca(regions, batch_key=settings.batch_key, n_jobs=settings.n_jobs)
    return regions


def _use_graph(regions: AnnData, settings: Settings) -> None:
    """UMAP, and Leiden's partition, which is for cutting up gradients."""
    if settings.umap:
        say("Laying the cells out with UMAP (which compiles on first use)")
    import scanpy as sc

    n_signal = int(regions.uns[slots.PCA][slots.N_SIGNAL])
    # In very few dimensions, Leiden cuts each cloud of cells into pieces.
    n_pcs = min(max(n_signal, 10), regions.obsm[slots.X_PCA].shape[1])
    sc.pp.neighbors(regions, use_rep=slots.X_PCA, n_pcs=n_pcs, method="umap" if settings.umap else "gauss")
    weights = regions.obsp["connectivities"].data
    weights[np.isnan(weights)] = 1  # between cells at one point, a Gaussian of width 0 gives 0 / 0
    if settings.umap:
        sc.tl.umap(regions)
    if step_parameters(regions, "variable_regions")["structure_found"]:
        sc.tl.leiden(regions, resolution=settings.resolution, flavor="igraph", n_iterations=2)
    else:  # Leiden would cut even one cloud into pieces
        regions.obs[slots.LEIDEN] = pd.Categorical(["0"] * regions.n_obs)
    placed = regions.obs[slots.CLUSTER].notna()
    regions.obs[slots.LEIDEN] = regions.obs[slots.LEIDEN].where(placed).cat.remove_unused_categories()


def _find_markers(regions: AnnData, settings: Settings) -> pd.DataFrame | None:
    n_clusters = regions.obs[slots.CLUSTER].nunique()
    if n_clusters < 2:
        note("The cells form one cluster, so there are no markers.")
        return None
    say(f"Ranking markers of {n_clusters} clusters")
    tl.rank_regions_groups(regions, slots.CLUSTER, batch_key=settings.batch_key, n_jobs=settings.n_jobs)
    return get.markers(regions, max_qvalue=0.05)
