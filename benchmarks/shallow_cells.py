"""Very many shallow cells of a small genome, as files, at under two milliseconds each.

The genome and the types' regions are the simulator's. Its reads would take four times as long, so a read here is a
block of 128 bases whose CpGs mostly share one draw. A smaller set is the first cells of a larger one.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from harness import WORK
from isal import igzip
from scipy.special import expit, logit

import scmeth_ad as scm

MOST_CELLS = 100_000
TYPE_SHARES = np.array([25, 20, 15, 12, 10, 8, 6, 3.8, 0.2]) / 100
DOUBLET_RATE = 0.02
FEWEST_CALLS, MEAN_CALLS = 5_000, 6_500
_READ_BITS, _LINKED_SHARE, _DRIFT, _DUPLICATED_SHARE = 7, 0.85, 0.25, 0.25


def shallow_cells(n_cells: int) -> pd.DataFrame:
    """Each cell's `file`, `cell_type` and `second_type`, which differs in a doublet. Writes missing files."""
    folder, rng = WORK / "shallow", np.random.default_rng(0)
    first, second = rng.choice(len(TYPE_SHARES), (2, MOST_CELLS), p=TYPE_SHARES)
    second = np.where(rng.random(MOST_CELLS) < DOUBLET_RATE, second, first)
    names = [f"cell_{number:06}" for number in range(n_cells)]
    files = [folder / f"{name}.cov.gz" for name in names]
    folder.mkdir(parents=True, exist_ok=True)
    if lacking := [number for number, file in enumerate(files) if not file.exists()]:
        genome = _Genome()
        for number in lacking:
            _write_whole(files[number], genome.text(first[number], second[number], np.random.default_rng([1, number])))
    return pd.DataFrame({"file": files, "cell_type": first[:n_cells], "second_type": second[:n_cells]}, names)


def _write_whole(file: Path, text: bytes) -> None:
    unfinished = file.with_name("unfinished")
    unfinished.write_bytes(igzip.compress(text, 1, mtime=0))
    unfinished.rename(file)


class _Genome:
    def __init__(self) -> None:
        n_types = len(TYPE_SHARES)
        deep = scm.datasets.simulate(
            2 * n_types, n_types=n_types, chrom_sizes=[3_000_000] * 4, n_regions=400, coverage=4, drift=0
        )
        sites = scm.get.sites(deep)
        counts = [np.asarray(sites.layers[name].sum(axis=0)).ravel() for name in ("methylated", "unmethylated")]
        chrom, position = sites.var["chrom"].to_numpy(str), sites.var["start"].to_numpy()
        self.logits = np.tile(logit((counts[0] + 0.5) / (sum(counts) + 1)), (n_types, 1))
        for _, region in deep.uns["truth"]["regions"].iterrows():
            inside = (chrom == region["chrom"]) & (position >= region["start"]) & (position < region["end"])
            self.logits[:, inside] = logit(region[[f"type_{kind}" for kind in range(n_types)]].to_numpy(float))[:, None]
        self.read_starts = np.flatnonzero(np.diff(position >> _READ_BITS, prepend=-1, append=-1))
        ends = ["0\t0\t1", "100\t1\t0", "0\t0\t2", "100\t2\t0"]
        self.lines = np.array(
            [[f"{name}\t{at}\t{at}\t{end}\n" for end in ends] for name, at in zip(chrom, position + 1, strict=True)],
            "S",
        )

    def text(self, first_type: int, second_type: int, rng: np.random.Generator) -> bytes:
        lengths, n_calls = np.diff(self.read_starts), FEWEST_CALLS + rng.exponential(MEAN_CALLS - FEWEST_CALLS)
        reads = rng.choice(len(lengths), int(1.3 * n_calls / lengths.mean()), replace=False)
        reads = np.sort(reads[: np.searchsorted(lengths[reads].cumsum(), n_calls) + 1])
        read = np.repeat(np.arange(len(reads)), lengths[reads])
        site = np.arange(len(read)) + (self.read_starts[reads + 1] - lengths[reads].cumsum())[read]
        nucleus, shared, duplicated = rng.random((3, len(reads)))
        types = np.where(nucleus < 0.5, first_type, second_type)[read]
        draws = np.where(rng.random(len(read)) < _LINKED_SHARE, shared[read], rng.random(len(read)))
        methylated = draws < expit(self.logits[types, site] + rng.normal(0, _DRIFT))
        return (
            self.lines[site, methylated + 2 * (duplicated < _DUPLICATED_SHARE)[read]].tobytes().translate(None, b"\0")
        )
