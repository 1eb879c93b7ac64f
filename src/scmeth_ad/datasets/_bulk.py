"""Single cells drawn from bulk methylomes."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .. import get, io
from .._support.checks import whole_number
from .._support.docstrings import documented
from ._checks import check_range, one_or_each
from ._delivery import in_memory, write_folder
from ._genome import Chromosomes
from ._population import cell_names, relative_depths, shifted
from ._reads import Calls, Rows, SiteFinder, allele_draws, consecutive, pile_up
from ._writing import coverage_text

_READ_LENGTH = 100
_File = str | os.PathLike[str]


@documented
def from_bulk(
    bulk: AnnData | _File | Sequence[_File] | Mapping[str, _File | Sequence[_File]],
    n_cells: int | Sequence[int] = 100,
    *,
    coverage: float | Sequence[float] = 0.05,
    depth_spread: float = 0.0,
    drift: float = 0.0,
    conversion_failure: float | Sequence[float] = 0.0,
    min_reads: int = 4,
    path: str | os.PathLike[str] | None = None,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> AnnData:
    """Draw single cells of known type from bulk methylomes.

    Reads of 100 bp are placed at random. Each site of a read is methylated with the bulk's share `p` there, in such
    a way that most calls of one read agree. In a cell with the shift `s` and the conversion failure `f`, the chance
    of a methylated call is ``f + (1 - f) * expit(logit(p) + s)``.

    Parameters
    ----------
    bulk
        One methylome for each type: the result of :func:`scmeth_ad.io.read`, or the paths to give it. A mapping
        names the types, and adds up a list of replicates. Strands should be merged.
    n_cells
        Cells of each type: one number, or one for each type in the order that :func:`scmeth_ad.io.read` gives.
    coverage
        The mean number of reads at a site of a cell: about the share that is read. One number, or one for each type.
    depth_spread
        Standard deviation of the logarithm of the cells' coverage.
    drift
        Standard deviation between cells of the global level, in logits.
    conversion_failure
        Share of unmethylated cytosines that are read as methylated. One number, or one for each type.
    min_reads
        Use only the sites with this many reads in every type, so that coverage does not tell the types apart.
    path
        A folder to write one Bismark ``.cov.gz`` per cell into, and ``truth/cells.tsv``.
        No file is replaced. The result then holds no calls; :func:`scmeth_ad.io.read` reads them.
    rng
        Seed or generator. The result is the same for any `n_jobs`, in memory or in files.
    $n_jobs

    Returns
    -------
    An AnnData with calls and no variables yet. The cells are in random order. ``obs["cell_type"]`` names each one's
    bulk, and ``obs["true_coverage"]``, ``["true_shift"]`` and ``["true_conversion_failure"]`` say how it was drawn.

    Examples
    --------
    >>> bulk = scm.datasets.simulate(2, n_types=2, coverage=10)
    >>> scm.datasets.from_bulk(bulk, [15, 5]).obs["cell_type"].value_counts().to_dict()
    {'cell_0': 15, 'cell_1': 5}
    """
    check_range(0, 10, drift=drift)
    check_range(0, 2, depth_spread=depth_spread)
    min_reads = whole_number("min_reads", min_reads)
    if not isinstance(bulk, AnnData):
        bulk = io.read(bulk, n_jobs=n_jobs, progress=False)
    n_types = bulk.n_obs
    sizes = one_or_each("n_cells", n_cells, n_types, "type", highest=10**8)
    types = np.repeat(np.arange(n_types), [whole_number("n_cells", size, minimum=0) for size in sizes.tolist()])
    n_drawn = whole_number("n_cells", len(types))
    type_coverages = one_or_each("coverage", coverage, n_types, "type", highest=10)
    failures = one_or_each("conversion_failure", conversion_failure, n_types, "type", highest=1)
    sites = get.sites(bulk, n_jobs=n_jobs)
    methylomes = _well_covered(sites, min_reads)

    generator = np.random.default_rng(rng)
    types = generator.permutation(types)
    coverages = type_coverages[types] * relative_depths(n_drawn, depth_spread, generator)
    shifts = generator.normal(0, drift, n_drawn)
    seeds = generator.integers(0, 2**63, n_drawn)
    traits = zip(seeds, types, coverages, shifts, failures[types], strict=True)
    columns = {
        "cell_type": pd.Categorical.from_codes(types, bulk.obs_names.astype(object)),
        "true_coverage": coverages,
        "true_shift": shifts,
        "true_conversion_failure": failures[types],
    }
    cells = [partial(methylomes.sequence, *of_cell) for of_cell in traits]
    obs = pd.DataFrame(columns, index=cell_names(n_drawn))
    context = sites.uns["scmeth"].get("context", "CG")
    if path is None:
        return in_memory(methylomes, cells, obs, context=context, n_jobs=n_jobs)
    texts = [partial(coverage_text, methylomes, cell) for cell in cells]
    write_folder(path, ".cov.gz" if context == "CG" else f".{context}.cov.gz", texts, obs, {}, n_jobs=n_jobs)
    return AnnData(obs=obs)


@dataclass(frozen=True)
class _Methylomes(Chromosomes):
    sites: NDArray[np.int64]
    # Types x sites.
    shares: NDArray[np.float32]

    @cached_property
    def _find_sites(self) -> SiteFinder:
        return SiteFinder(self.sites)

    def sequence(self, seed: int, cell_type: int, coverage: float, shift: float, failure: float) -> Rows:
        rng = np.random.default_rng(seed)
        first, last = self.sites[0] - _READ_LENGTH + 1, self.sites[-1] + 1
        starts = np.sort(rng.integers(first, last, rng.poisson(coverage * (last - first) / _READ_LENGTH)))
        read, site = consecutive(self._find_sites(starts), self._find_sites(starts + _READ_LENGTH))
        coordinates = self.sites[site]
        alleles = rng.integers(0, 2, len(starts), dtype=np.int8)
        methylated = allele_draws(coordinates, alleles[read], rng) < shifted(self.shares[cell_type, site], shift)
        methylated |= rng.random(len(read)) < failure
        return pile_up(self, [Calls(coordinates, np.ones_like(coordinates), methylated)])


def _well_covered(sites: AnnData, min_reads: int) -> _Methylomes:
    methylated = sites.layers["methylated"].toarray()
    reads = methylated + sites.layers["unmethylated"].toarray().astype(np.int64)
    kept = (reads >= min_reads).all(axis=0)
    if not kept.any():
        raise ValueError(
            f"No site has {min_reads} reads in each of the {sites.n_obs} methylomes of `bulk`. Lower `min_reads`, "
            "and check that they are bulk data of one assembly."
        )
    chrom_index, names = pd.factorize(sites.var["chrom"][kept])
    positions = sites.var["start"].to_numpy(np.int64)[kept]
    # The gap keeps a read within one chromosome.
    lengths = positions[np.flatnonzero(np.diff(chrom_index, append=-1))] + _READ_LENGTH
    edges = np.append(0, np.cumsum(lengths))
    shares = (methylated[:, kept] / reads[:, kept]).astype(np.float32)
    return _Methylomes(list(names), edges, edges[chrom_index] + positions, shares)
