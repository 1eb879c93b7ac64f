"""Simulated single-cell bisulfite sequencing with a known truth."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._support.checks import whole_number
from ._checks import check_range
from ._delivery import deliver
from ._genome import draw_genome
from ._population import cell_names, draw_labels, plant_regions, relative_depths, shuffled_quantiles
from ._reads import EFFECT_BIN, Cell, Experiment

_BASES_PER_REGION = 100_000
_MAX_GENOME_SIZE = 20_000_000_000


def simulate(
    n_cells: int = 60,
    *,
    n_types: int = 3,
    type_proportions: Sequence[float] | None = None,
    trajectory: bool = False,
    chrom_sizes: Sequence[int] | Mapping[str, int] = (2_000_000, 1_000_000),
    n_regions: int | None = None,
    n_three_level_regions: int = 0,
    n_variance_regions: int = 0,
    coverage: float = 0.15,
    depth_spread: float = 0.4,
    depth_by_type: Sequence[float] | None = None,
    drift: float = 0.25,
    n_donors: int = 1,
    donor_effect: float = 0.5,
    n_batches: int = 1,
    batch_effect: float = 0.5,
    duplicate_rate: float = 0.25,
    error_rate: float = 0.005,
    path: str | os.PathLike[str] | None = None,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> AnnData:
    """Simulate the CpG calls of single cells, read by read, with a known truth.

    Reads of about 120 bp come from one strand of one of two alleles, so neighbouring CpGs are covered together
    and mostly agree. The genome has unmethylated CpG islands and a baseline that varies along it. Cell types
    differ in planted regions of 0.8-4 kb. ``n_types=1, drift=0`` gives identical cells.

    Parameters
    ----------
    n_cells
        Number of cells.
    n_types
        Number of cell types.
    type_proportions
        Relative size of each type. By default they fall evenly, and the first is 2.5 times the last.
    trajectory
        Put the cells on a continuous path, along which each region switches once. The types are then its stages.
    chrom_sizes
        Lengths of chromosomes ``chr1``, ``chr2``, ..., or a mapping from names to lengths.
    n_regions
        Regions where some types are low and the others high; by default one per 100 kb.
        None are planted for a single type with no trajectory.
    n_three_level_regions
        Further regions where types are low, intermediate or high. Needs three types or more.
    n_variance_regions
        Further regions with one mean for all types, where each cell of one type is low or high at random.
    coverage
        Bases in a cell's distinct reads over the size of the genome, on average: about the share that is read.
    depth_spread
        Standard deviation of the logarithm of the cells' coverage.
    depth_by_type
        A factor on the coverage of each type.
    drift
        Standard deviation between cells of the global level, in logits.
    n_donors, n_batches
        Numbers of donors and of batches. Each is of equal size, and independent of the type and of the other.
    donor_effect, batch_effect
        Standard deviation, in logits, of a donor's or batch's own shift in each 3 kb of the genome.
        The global levels of the batches also span `batch_effect`.
    duplicate_rate
        Share of all reads that are PCR duplicates.
    error_rate
        Share of calls that conversion gets wrong.
    path
        A folder to write one Bismark ``.cov.gz`` per cell into, and the truth under ``truth/``.
        No file is replaced. The result then holds no calls; :func:`scmeth_ad.io.read` reads them.
    rng
        Seed or generator. The result is the same for any `n_jobs`, in memory or in files.
    n_jobs
        Number of threads; by default all usable cores.

    Returns
    -------
    An AnnData with calls, no variables yet, and the truth:

    ``obs["cell_type"]``
        ``type_0``, ``type_1``, ...
    ``obs["true_coverage"]``, ``obs["true_shift"]``
        The cell's expected coverage, and the shift of its global level in logits.
    ``obs["pseudotime"]``, ``obs["donor"]``, ``obs["batch"]``
        Where asked for.
    ``uns["truth"]["regions"]``
        ``chrom``, ``start``, ``end`` (as in BED), ``n_cpgs``, ``kind`` (``"two_level"``, ``"three_level"``,
        ``"variance"`` or ``"trajectory"``), ``variable_type``, ``switch_time``, and a column named after each
        type with its mean level, before shifts and errors.
    ``uns["truth"]["islands"]``
        ``chrom``, ``start``, ``end``, ``n_cpgs``.

    Examples
    --------
    >>> import scmeth_ad as scm
    >>> adata = scm.datasets.simulate(20, n_types=2, type_proportions=[3, 1])
    >>> adata.obs["cell_type"].value_counts().to_dict()
    {'type_0': 15, 'type_1': 5}
    """
    n_cells, n_types = whole_number("n_cells", n_cells), whole_number("n_types", n_types)
    n_donors, n_batches = whole_number("n_donors", n_donors), whole_number("n_batches", n_batches)
    check_range(0, 10, coverage=coverage, drift=drift, donor_effect=donor_effect, batch_effect=batch_effect)
    check_range(0, 2, depth_spread=depth_spread)
    check_range(0, 0.9, duplicate_rate=duplicate_rate, error_rate=error_rate)
    if n_three_level_regions and n_types < 3:
        raise ValueError(f"`n_three_level_regions` needs `n_types` of 3 or more, not {n_types}.")
    sizes = _named_sizes(chrom_sizes)
    proportions = _per_type("type_proportions", type_proportions, default=np.linspace(2.5, 1, n_types))
    type_depths = _per_type("depth_by_type", depth_by_type, default=np.ones(n_types))
    type_edges = np.append(0, np.cumsum(proportions)) / proportions.sum()
    if n_regions is None:
        n_regions = sum(sizes.values()) // _BASES_PER_REGION
    n_regions = whole_number("n_regions", n_regions, minimum=0)
    region_counts = {
        "trajectory" if trajectory else "two_level": n_regions if trajectory or n_types > 1 else 0,
        "three_level": whole_number("n_three_level_regions", n_three_level_regions, minimum=0),
        "variance": whole_number("n_variance_regions", n_variance_regions, minimum=0),
    }

    # Separate streams keep the genome the same whatever the cells, so that sets can be compared.
    genome_rng, region_rng, cell_rng, donor_rng, batch_rng = np.random.default_rng(rng).spawn(5)
    genome = draw_genome(sizes, sum(region_counts.values()), genome_rng)
    experiment = Experiment(
        genome=genome,
        planted=plant_regions(region_counts, type_edges, region_rng),
        donor_shifts=_local_shifts(n_donors, donor_effect, genome.size, donor_rng),
        batch_shifts=_local_shifts(n_batches, batch_effect, genome.size, batch_rng),
        duplicate_rate=duplicate_rate,
        error_rate=error_rate,
    )

    pseudotime = shuffled_quantiles(n_cells, cell_rng)
    types = draw_labels("type", type_edges, pseudotime)
    donors = draw_labels("donor", np.linspace(0, 1, n_donors + 1), shuffled_quantiles(n_cells, donor_rng))
    batches = draw_labels("batch", np.linspace(0, 1, n_batches + 1), shuffled_quantiles(n_cells, batch_rng))
    coverages = coverage * type_depths[types.codes] * relative_depths(n_cells, depth_spread, cell_rng)
    batch_levels = batch_effect * (np.arange(n_batches) - (n_batches - 1) / 2) / max(n_batches - 1, 1)
    shifts = cell_rng.normal(0, drift, n_cells) + batch_levels[batches.codes]
    seeds = cell_rng.integers(0, 2**63, n_cells)
    traits = map(Cell, seeds, types.codes, pseudotime, coverages, shifts, donors.codes, batches.codes)
    cells = [partial(experiment.sequence, cell) for cell in traits]

    obs = pd.DataFrame(
        {"cell_type": types, "true_coverage": coverages, "true_shift": shifts}, index=cell_names(n_cells)
    )
    if trajectory:
        obs["pseudotime"] = pseudotime
    if n_donors > 1:
        obs["donor"] = donors
    if n_batches > 1:
        obs["batch"] = batches
    truth = {
        "regions": experiment.planted.table(genome, list(types.categories)),
        "islands": genome.table(genome.islands),
    }

    return deliver(genome, cells, obs, truth, path=path, n_jobs=n_jobs)


def _local_shifts(n_groups: int, effect: float, genome_size: int, rng: np.random.Generator) -> NDArray[np.float32]:
    shifts = rng.standard_normal((n_groups, genome_size // EFFECT_BIN + 1), dtype=np.float32)
    return shifts * np.float32(effect if n_groups > 1 else 0)


def _named_sizes(chrom_sizes: Sequence[int] | Mapping[str, int]) -> dict[str, int]:
    if isinstance(chrom_sizes, Mapping):
        sizes = {str(name): int(size) for name, size in chrom_sizes.items()}
    else:
        sizes = {f"chr{number}": int(size) for number, size in enumerate(np.atleast_1d(chrom_sizes), start=1)}
    if min(sizes.values(), default=0) < 1_000 or sum(sizes.values()) > _MAX_GENOME_SIZE:
        raise ValueError("`chrom_sizes` must give chromosomes of at least 1,000 bases each, and at most 20 Gb in all.")
    return sizes


def _per_type(name: str, values: Sequence[float] | None, *, default: NDArray[np.float64]) -> NDArray[np.float64]:
    array = default if values is None else np.asarray(values, dtype=np.float64)
    if array.shape != default.shape or not np.all(np.isfinite(array) & (array > 0)):
        raise ValueError(f"`{name}` needs one positive number for each type (`n_types={len(default)}`), not {values}.")
    return array
