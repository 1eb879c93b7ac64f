"""Simulated single-cell bisulfite sequencing with a known truth."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._support.checks import check_choice, whole_number
from .._support.docstrings import documented
from ._cells import (
    EMPTY_DEPTH,
    UNCONVERTED_FAILURE,
    classes_of,
    draw_equal_groups,
    draw_failures,
    draw_partners,
    draw_sexes,
    draw_sorted_batches,
)
from ._checks import check_range, one_or_each
from ._delivery import in_memory, write_folder
from ._effects import CONTEXTS, Effect, Layer, plant, sex_chromosomes
from ._experiment import EFFECT_BIN, Cell, Experiment
from ._genes import Genes, draw_genes
from ._genome import SimulatedGenome, draw_genome
from ._population import branches, cell_names, draw_labels, plant_regions, relative_depths, shuffled_quantiles

_RESERVED_NAMES = ("cells", "regions", "islands", "genes", "promoters", "tree")
_BASES_PER_REGION = 100_000
_MAX_GENOME_SIZE = 20_000_000_000


@documented
def simulate(
    n_cells: int = 60,
    *,
    n_types: int = 3,
    type_proportions: Sequence[float] | None = None,
    n_classes: int = 1,
    trajectory: bool = False,
    n_clones: int = 1,
    sexes: bool = False,
    chrom_sizes: Sequence[int] | Mapping[str, int] = (2_000_000, 1_000_000),
    n_genes: int = 0,
    n_regions: int | None = None,
    n_three_level_regions: int = 0,
    n_variance_regions: int = 0,
    effects: Mapping[str, Effect] | None = None,
    context: str | Sequence[str] = "CG",
    ch_level: float | Sequence[float] = 0.03,
    coverage: float = 0.15,
    depth_spread: float = 0.4,
    depth_by_type: Sequence[float] | None = None,
    drift: float = 0.25,
    n_donors: int = 1,
    donor_effect: float = 0.5,
    n_batches: int = 1,
    batch_effect: float = 0.5,
    batch_composition: Sequence[Sequence[float]] | None = None,
    conversion_failure: float | Sequence[float] = 0.0,
    doublet_rate: float = 0.0,
    doublet_depth: float = 1.0,
    failed_rate: float = 0.0,
    duplicate_rate: float = 0.25,
    error_rate: float = 0.005,
    path: str | os.PathLike[str] | None = None,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> AnnData:
    """Simulate the methylation calls of single cells, read by read, with a known truth.

    Reads of about 120 bp come from one strand of one of two alleles, so neighbouring CpGs are covered together
    and mostly agree. The genome has unmethylated CpG islands and a baseline that varies along it. Cell types
    differ in planted regions of 0.8-4 kb, and `effects` plants any other difference.
    ``n_types=1, drift=0`` gives identical cells.

    Parameters
    ----------
    n_cells
        Number of cells.
    n_types
        Number of cell types.
    type_proportions
        Relative size of each type. By default they fall evenly, and the first is 2.5 times the last.
    n_classes
        Nest the types in this many classes, each a run of consecutive types. Classes differ only by `effects`.
    trajectory
        Put the cells on a continuous path, along which each region switches once. The types are then its stages.
    n_clones
        Clones of equal size on a balanced binary tree, independent of the type. They differ only by `effects`.
    sexes
        Make every other donor male or, without donors, half of the cells. `chrom_sizes` must name X and Y.
    chrom_sizes
        Lengths of chromosomes ``chr1``, ``chr2``, ..., or a mapping from names to lengths.
    n_genes
        Genes, spread over the genome. Their promoters are accessible in the context ``"GC"``.
    n_regions
        Regions where some types are low and the others high; by default one per 100 kb.
        None are planted for a single type with no trajectory.
    n_three_level_regions
        Further regions where types are low, intermediate or high. Needs three types or more.
    n_variance_regions
        Further regions with one mean for all types, where each cell of one type is low or high at random.
    effects
        Further differences, each an :class:`Effect` under a name of your choice. They act in their order.
    context
        ``"CG"``, ``"CH"`` or ``"GC"``. The cells and their reads are the same in each. With `path`, also a list.
    ch_level
        The mean non-CpG level: one number, or one for each type.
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
    batch_composition
        For sorted plates: a row for each type, with its share in each batch.
    conversion_failure
        Share of unmethylated cytosines that are read as methylated: one number, or one for each batch.
    doublet_rate, doublet_depth
        Share of the wells that hold a second nucleus from the same batch, and a factor on their coverage.
        Each nucleus gives half of the reads.
    failed_rate
        Share of the wells that fail. Half of them have 1% of the reads, and half a conversion failure of 30%.
    duplicate_rate
        Share of all reads that are PCR duplicates.
    error_rate
        Share of calls that are wrong, in either direction.
    path
        A folder to write one file per cell into, and the truth under ``truth/``: Bismark's ``.cov.gz`` for ``"CG"``
        alone, and otherwise ``.allc.tsv.gz`` with all of `context`.
        No file is replaced. The result then holds no calls; :func:`scmeth_ad.io.read` reads them.
    rng
        Seed or generator. The result is the same for any `n_jobs`, in memory or in files.
    $n_jobs

    Returns
    -------
    An AnnData with calls, no variables yet, and the truth:

    ``obs["cell_type"]``
        ``type_0``, ``type_1``, ...
    ``obs["true_coverage"]``, ``obs["true_shift"]``
        The cell's expected coverage, and the shift of its global level in logits.
    ``obs["cell_class"]``, ``["pseudotime"]``, ``["clone"]``, ``["sex"]``, ``["donor"]``, ``["batch"]``
        Where asked for, as are the next three.
    ``obs["is_doublet"]``, ``obs["second_type"]``
        The second nucleus may be of the same type. The other columns describe the first.
    ``obs["well"]``
        ``"good"``, ``"empty"`` or ``"unconverted"``.
    ``obs["true_conversion_failure"]``
        The cell's conversion failure.
    ``obs[name + "_weight"]``
        The cell's weight in each effect that has one set of intervals.
    ``uns["truth"]["regions"]``
        ``chrom``, ``start``, ``end`` (as in BED), ``n_cpgs``, ``kind`` (``"two_level"``, ``"three_level"``,
        ``"variance"`` or ``"trajectory"``), ``variable_type``, ``switch_time``, and a column named after each
        type with its mean level, before shifts and errors.
    ``uns["truth"]["islands"]``
        ``chrom``, ``start``, ``end``, ``n_cpgs``.
    ``uns["truth"]["genes"]``, ``["promoters"]``
        The same, with ``name`` and ``strand``. A promoter reaches 1 kb to each side of the gene's start.
    ``uns["truth"][name]``
        The intervals of each effect, with their ``group``, their ``factor``, ``shift`` or ``level``, and any ``gene``.
    ``uns["truth"]["tree"]``
        Clones x branches: whether the clone descends from the branch.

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
    n_classes, n_clones = whole_number("n_classes", n_classes, maximum=n_types), whole_number("n_clones", n_clones)
    n_genes = whole_number("n_genes", n_genes, minimum=0)
    check_range(0, 2, depth_spread=depth_spread, doublet_depth=doublet_depth)
    check_range(0, 1, doublet_rate=doublet_rate, failed_rate=failed_rate)
    contexts = _contexts(context, to_files=path is not None)
    ch_levels = one_or_each("ch_level", ch_level, n_types, "type", highest=0.5)
    batch_failures = one_or_each("conversion_failure", conversion_failure, n_batches, "batch", highest=1)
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
    gene_rng, effect_rng = genome_rng.spawn(2)
    clone_rng, sex_rng, doublet_rng, well_rng = cell_rng.spawn(4)
    genes = draw_genes(genome, n_genes, gene_rng)
    planted = plant_regions(region_counts, type_edges, region_rng)
    donor_shifts = _local_shifts(n_donors, donor_effect, genome.size, donor_rng)
    batch_shifts = _local_shifts(n_batches, batch_effect, genome.size, batch_rng)

    pseudotime = shuffled_quantiles(n_cells, cell_rng)
    types = draw_labels("type", type_edges, pseudotime)
    donors = draw_equal_groups("donor", n_donors, n_cells, donor_rng)
    if batch_composition is None:
        batches = draw_equal_groups("batch", n_batches, n_cells, batch_rng)
    else:
        batches = draw_sorted_batches(types, batch_composition, n_batches, batch_rng)
    partners = draw_partners(batches, doublet_rate, doublet_rng)
    wells = draw_failures(n_cells, failed_rate, well_rng)
    coverages = coverage * type_depths[types.codes] * relative_depths(n_cells, depth_spread, cell_rng)
    coverages *= np.where(partners >= 0, doublet_depth, 1) * np.where(wells == "empty", EMPTY_DEPTH, 1)
    failures = np.where(wells == "unconverted", UNCONVERTED_FAILURE, batch_failures[batches.codes])
    batch_levels = batch_effect * (np.arange(n_batches) - (n_batches - 1) / 2) / max(n_batches - 1, 1)
    shifts = cell_rng.normal(0, drift, n_cells) + batch_levels[batches.codes]
    seeds = cell_rng.integers(0, 2**63, n_cells)
    traits = (seeds, types.codes, pseudotime, coverages, shifts, donors.codes, batches.codes, failures)
    nuclei = _nuclei(list(map(Cell, range(n_cells), *traits)), partners, doublet_rng)

    columns = {
        "cell_type": (types, True),
        "true_coverage": (coverages, True),
        "true_shift": (shifts, True),
        "cell_class": (classes_of(types, n_classes), n_classes > 1),
        "pseudotime": (pseudotime, trajectory),
        "clone": (draw_equal_groups("clone", n_clones, n_cells, clone_rng), n_clones > 1),
        "sex": (draw_sexes(donors, sex_rng), sexes),
        "donor": (donors, n_donors > 1),
        "batch": (batches, n_batches > 1),
        "is_doublet": (partners >= 0, doublet_rate > 0),
        "second_type": (types.take(partners, allow_fill=True), doublet_rate > 0),
        "well": (wells, failed_rate > 0),
        "true_conversion_failure": (failures, failures.any()),
    }
    obs = pd.DataFrame({name: values for name, (values, asked) in columns.items() if asked}, cell_names(n_cells))
    truth = {"regions": planted.table(genome, list(types.categories)), "islands": genome.table(genome.islands)}
    if n_genes:
        truth |= genes.tables(genome)
    if n_clones > 1:
        truth["tree"] = branches(list(obs["clone"].cat.categories))
    layers = _plant_effects(effects or {}, genome, genes, obs, truth, effect_rng)
    for effect in sex_chromosomes(genome.chrom_names) if sexes else ():
        layers += plant(effect, genome, genes, obs, sex_rng)[0]

    experiment = Experiment(
        genome=genome,
        promoters=genes.promoters,
        planted=planted,
        layers=layers,
        ch_levels=ch_levels,
        donor_shifts=donor_shifts,
        batch_shifts=batch_shifts,
        duplicate_rate=duplicate_rate,
        error_rate=error_rate,
    )
    adata = _sequence(experiment, nuclei, contexts, obs, truth, path, n_jobs)
    adata.uns["truth"] = truth
    return adata


def _contexts(context: str | Sequence[str], *, to_files: bool) -> list[str]:
    contexts = list(dict.fromkeys([context] if isinstance(context, str) else context))
    for name in contexts or [""]:
        check_choice("context", name, CONTEXTS)
    if len(contexts) > 1 and not to_files:
        raise ValueError(
            "An AnnData holds one `context`. Pass `path` for files with several, or simulate each with the same seed."
        )
    return contexts


def _nuclei(cells: list[Cell], partners: NDArray[np.int64], rng: np.random.Generator) -> list[list[Cell]]:
    """Return the nuclei in each well. A doublet's second is like its partner, but has reads of its own."""
    wells = [[cell] for cell in cells]
    for row in np.flatnonzero(partners >= 0):
        first = cells[row]._replace(coverage=cells[row].coverage / 2)
        own = {"seed": rng.integers(2**63), "coverage": first.coverage, "conversion_failure": first.conversion_failure}
        wells[row] = [first, cells[partners[row]]._replace(**own)]
    return wells


def _plant_effects(
    effects: Mapping[str, Effect],
    genome: SimulatedGenome,
    genes: Genes,
    obs: pd.DataFrame,
    truth: dict[str, pd.DataFrame],
    rng: np.random.Generator,
) -> list[Layer]:
    """Return the layers of all effects, and record them in `obs` and `truth`."""
    if not isinstance(effects, Mapping) or not all(isinstance(effect, Effect) for effect in effects.values()):
        raise ValueError("`effects` must map names to effects, as in {'knockout': scm.datasets.Effect(...)}.")
    layers = []
    for (name, effect), own_rng in zip(effects.items(), rng.spawn(len(effects)), strict=True):
        # The name becomes a key in h5ad and the name of a file.
        if not str(name).isidentifier() or name in _RESERVED_NAMES:
            raise ValueError(f"Name `effects` with one word each, other than {_RESERVED_NAMES}; not {name!r}.")
        try:
            own_layers, truth[name], weights = plant(effect, genome, genes, obs, own_rng)
        except ValueError as error:
            raise ValueError(f"effects[{name!r}]: {error}") from None
        layers += own_layers
        if "all" in weights:
            obs[f"{name}_weight"] = weights["all"]
    return layers


def _sequence(
    experiment: Experiment,
    nuclei: list[list[Cell]],
    contexts: list[str],
    obs: pd.DataFrame,
    truth: dict[str, pd.DataFrame],
    path: str | os.PathLike[str] | None,
    n_jobs: int | None,
) -> AnnData:
    cells = [partial(experiment.sequence, of_well, contexts[0]) for of_well in nuclei]
    if path is None:
        return in_memory(experiment.genome, cells, obs, context=contexts[0], n_jobs=n_jobs)
    from ._writing import allc_text, coverage_text

    if contexts == ["CG"]:
        suffix, texts = ".cov.gz", [partial(coverage_text, experiment.genome, cell) for cell in cells]
    else:
        suffix, texts = ".allc.tsv.gz", [partial(allc_text, experiment, contexts, of_well) for of_well in nuclei]
    write_folder(path, suffix, texts, obs, truth, n_jobs=n_jobs)
    return AnnData(obs=obs)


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
