"""Differentially methylated regions in two passes: score windows, then draw and describe regions round the best."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._calls.base import Calls
from ..._calls.filtering import near
from ..._calls.stripes import Stripe, map_regions, map_stripes
from ..._genome.intervals import Intervals, sliding_windows
from ..multiple_testing import benjamini_hochberg
from .design import shared_batches
from .group_sums import MARGIN, GroupResiduals
from .score_null import N_STEPS, histogram, relabelled_pvalues, weighted_pvalues
from .segments import carve_regions

MAX_PVALUE = 0.005
"""A window with a larger p-value starts no region."""
_MIN_SCORE = 2.0  # below the score of any such window, whose p-value is known only after the scan

# Scored windows and regions are rows of this type.
_FOUND = np.dtype([("start", np.int64), ("end", np.int64), ("score", float), ("spread", float), ("pvalue", float)])
_N_DETAILS = 6


@dataclass(frozen=True)
class Dmrs:
    """One contrast's regions, in genomic order. `details` holds both means, then the columns of `Design.counts`."""

    regions: Intervals
    scores: np.ndarray
    pvalues: np.ndarray
    qvalues: np.ndarray
    details: np.ndarray
    n_windows: int


@dataclass(frozen=True)
class _Zones(Intervals):
    """Sorted, disjoint intervals, with each contrast's candidate windows in them. A task is sent only its own."""

    candidates: list[np.ndarray]

    def __getitem__(self, index: np.ndarray | slice) -> "_Zones":
        starts, ends = self.starts[index], self.ends[index]
        spans = (np.searchsorted(windows["start"], [starts[0], ends[-1]]) for windows in self.candidates)
        return _Zones(
            starts, ends, [windows[slice(*span)] for windows, span in zip(self.candidates, spans, strict=True)]
        )


def scan(calls: Calls, residuals: GroupResiduals, sizes: Sequence[int], *, n_jobs: int | None) -> list[Dmrs]:
    """The regions of each of the design's contrasts."""
    contrasts = residuals.design.contrasts
    high: list[list[np.ndarray]] = [[np.empty(0, _FOUND)] for _ in contrasts]
    n_windows, null_counts = np.zeros(len(contrasts), dtype=np.int64), np.zeros((len(contrasts), N_STEPS))
    for blocks in map_stripes(partial(_scan_stripe, residuals, sizes), calls, n_jobs=n_jobs, progress="Scanning"):
        for number, windows, n_tested, null in blocks:
            high[number].append(windows)
            n_windows[number] += n_tested
            null_counts[number] += null
    candidates = []
    for contrast, parts, null in zip(contrasts, high, null_counts, strict=True):
        windows = np.concatenate(parts)
        if contrast.relabelled:
            windows["pvalue"] = relabelled_pvalues(windows["score"], null)
        elif len(windows):
            windows["pvalue"] = weighted_pvalues(windows["score"], windows["spread"], null)
        candidates.append(windows[windows["pvalue"] <= MAX_PVALUE])

    windows = np.concatenate(candidates)
    unions = _intervals(windows[np.argsort(windows["start"], kind="stable")]).merged()[0]
    zones, task = _Zones(unions.starts, unions.ends, candidates), partial(_draw_regions, residuals)
    drawn = [part for _, part in map_regions(task, calls, zones, margin=MARGIN, n_jobs=n_jobs, progress="Regions")]
    results = []
    for number, n_tests in enumerate(n_windows.tolist()):
        found = np.concatenate([np.empty(0, _FOUND), *(part[number][0] for part in drawn)])
        details = np.concatenate([np.empty((0, _N_DETAILS)), *(part[number][1] for part in drawn)])
        # Every window could have started a false region, but each region counts as one discovery.
        qvalues = benjamini_hochberg(found["pvalue"], n_tests)
        results.append(Dmrs(_intervals(found), found["score"], found["pvalue"], qvalues, details, n_tests))
    return results


def _intervals(found: np.ndarray) -> Intervals:
    return Intervals(found["start"].copy(), found["end"].copy())


def _scan_stripe(
    residuals: GroupResiduals, sizes: Sequence[int], owner: Stripe
) -> list[tuple[int, np.ndarray, int, np.ndarray]]:
    """For each block and contrast: its number, its windows with high scores, how many it tested, and its histogram."""
    stripe = Stripe(owner.calls, owner.start, owner.stop + max(sizes), MARGIN)
    grids = [sliding_windows(stripe.sites.keys, size, size // 3) for size in sizes]
    starts, ends = np.concatenate([grid.starts for grid in grids]), np.concatenate([grid.ends for grid in grids])
    order = np.argsort(starts, kind="stable")
    windows = Intervals(starts, ends)[order[slice(*np.searchsorted(starts[order], [owner.start, owner.stop]))]]
    results = []
    for block, sums in residuals.sums(stripe, windows):
        for number, scored in enumerate(residuals.design.scores(sums)):
            scores = scored.scores[0]
            kept = np.flatnonzero(np.abs(scores) >= _MIN_SCORE)
            high = np.zeros(len(kept), _FOUND)
            high["start"], high["end"] = windows.starts[block][kept], windows.ends[block][kept]
            high["score"], high["spread"] = scores[kept], scored.spread[kept]
            results.append((number, high, int((~np.isnan(scores)).sum()), histogram(scored)))
    return results


def _draw_regions(residuals: GroupResiduals, whole: Stripe, zones: Intervals) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each contrast's regions in these zones, and their details."""
    assert isinstance(zones, _Zones)
    stripe = near(whole, zones)
    found, widened = [], []
    for own, evidence, information in zip(zones.candidates, *_site_evidence(residuals, stripe), strict=True):
        ranks, signs = np.argsort(np.lexsort((-np.abs(own["score"]), own["pvalue"]))), np.sign(own["score"])
        regions, wide, seeds = carve_regions(_intervals(own), ranks, signs, stripe.sites.keys, evidence, information)
        found.append(own[seeds])
        found[-1]["start"], found[-1]["end"] = regions.starts, regions.ends
        widened.append(wide)

    rows, owners = np.concatenate(found), np.repeat(np.arange(len(found)), [len(part) for part in found])
    details = _describe(residuals, stripe, rows, owners)
    # In sparse data the best run may be too thin to show what was tested.
    thin = (details[:, 2:4].min(axis=1) < residuals.design.min_cells) | ~(
        (details[:, 0] - details[:, 1]) * rows["score"] > 0
    )
    if thin.any():
        rows["start"][thin] = np.concatenate([wide.starts for wide in widened])[thin]
        rows["end"][thin] = np.concatenate([wide.ends for wide in widened])[thin]
        details[thin] = _describe(residuals, stripe, rows[thin], owners[thin])
    return [(rows[owners == number], details[owners == number]) for number in range(len(found))]


def _describe(residuals: GroupResiduals, stripe: Stripe, rows: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The details of regions, each for the contrast that owns it."""
    design, order = residuals.design, np.argsort(rows["start"], kind="stable")
    details = np.empty((len(order), _N_DETAILS))
    for block, sums in residuals.sums(stripe, _intervals(rows[order])):
        for number, (scored, counts) in enumerate(zip(design.scores(sums), design.counts(sums), strict=True)):
            own = owners[order[block]] == number
            details[order[block][own]] = np.column_stack([scored.mean_group, scored.mean_reference, counts])[own]
    return details


def _site_evidence(residuals: GroupResiduals, stripe: Stripe) -> tuple[np.ndarray, np.ndarray]:
    """Contrasts x sites: the sums of a u r and of a^2 u, where a is a cell's side less its batch's mean side."""
    design, describe = residuals.design, residuals.of_calls(stripe)
    labels, kinds = np.unique(np.column_stack([design.groups, design.batches]), axis=0, return_inverse=True)
    kind_of_cell, n_sites = kinds.ravel()[design.classes], len(stripe.sites.keys)
    sums = np.zeros((2, len(labels) * n_sites))
    for tile in stripe.tiles():
        sites, values = describe(tile)
        places = kind_of_cell[tile.entry_rows] * n_sites + sites
        np.add.at(sums[0], places, values[:, 1])
        np.add.at(sums[1], places, values[:, 0])
    depths, batches = np.bincount(kind_of_cell, stripe.calls.calls_per_cell), labels[:, 1]
    leverage = np.zeros((len(design.contrasts), len(labels)))
    for row, contrast in zip(leverage, design.contrasts, strict=True):
        in_group = labels[:, 0] == contrast.group
        share = np.bincount(batches, depths * in_group) / np.maximum(np.bincount(batches, depths), 1)
        row[:] = (in_group - share[batches]) * shared_batches(in_group, batches)
    residual, information = sums.reshape(2, len(labels), n_sites)
    return np.einsum("ck,ks->cs", leverage, residual), np.einsum("ck,ks->cs", leverage**2, information)
