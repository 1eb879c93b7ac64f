"""The findings in plain sentences. Each fact is worded here once, so that the page cannot contradict itself."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import fdtrc

from .._data import slots
from .._data.record import step_parameters
from ..pl._style import counted
from ._loci import BROAD, Loci
from ._results import Components, Results, quantity

_ALPHA = 0.01
_DRIVES = 0.25
"""The share of a component's variance from which a column is said to drive it."""
_APART = 2
"""The distance between two clusters' global levels, in standard deviations within clusters, that parts their cells."""
_MAX_LISTED = 12


def findings(results: Results, loci: Loci | None) -> dict[str, str]:
    """A paragraph under each heading that has something to say."""
    parts = {
        "Cells": _cells(results),
        "Clusters": _clusters(results),
        "Doublets": _doublets(results),
        "What separates the clusters": _separation(results, loci),
        "Depth and plates": _drivers(results),
        "Subsets": _subsets(results),
        "Clones": _clones(results),
    }
    return {heading: text for heading, sentences in parts.items() if (text := " ".join(sentences))}


def _cells(results: Results) -> Iterator[str]:
    obs = results.windows.obs
    if results.left_out:
        reasons = _listed(f"{n:,} {reason}" for reason, n in Counter(results.left_out.values()).items())
        yield f"{len(obs):,} of {results.every_cell.n_obs:,} cells were kept. Left out: {reasons}."
    else:
        yield f"All {len(obs):,} cells were kept."
    level = f"{_percent(obs[slots.MEAN_METHYLATION].median())} {quantity(results.context)}"
    yield f"The median cell covers {obs[slots.N_SITES].median():,.0f} sites and has {level}."


def _clusters(results: Results) -> Iterator[str]:
    if results.regions is None or results.components is None:
        yield "The cells have too little data in common to be embedded, so no clusters were sought."
        return
    obs, names = results.windows.obs, results.cluster_names
    sizes = obs[slots.CLUSTER].value_counts()
    searches = [step_parameters(own, "variable_regions") for own in _embedded(results).values()]
    alike = not any(search.get("structure_found", results.components.n_signal) for search in searches)
    if len(names) > 1:
        each = (f"{results.cluster_title(cluster)} with {counted(int(sizes[cluster]), 'cell')}" for cluster in names)
        yield f"The cells form {len(names):,} clusters: {_listed(f'cluster {text}' for text in each)}."
        if alike:
            yield "They may be noise: the search found no difference between cells that holds across the genome."
    else:
        yield f"The cells form one cluster{''.join(f' ({name})' for name in names.values() if name)}."
        if alike:
            yield "No difference between them holds across the genome: they are alike, or the data too few to tell."
        else:
            yield "They do differ along the first components, but the data show no gap between groups."
            yield "That fits a gradient, and does not rule out types that have few cells or lie close together."
            text, drives = _driver(results.components, obs[slots.GLOBAL_LEVEL])
            if drives:
                yield f"Their global level of {quantity(results.context)} {text}."
    if n_unplaced := int(obs[slots.CLUSTER].isna().sum()):
        yield f"{counted(n_unplaced, 'cell')} had too little data to be given a cluster."
    if len(names) > 1:
        for key in results.color:
            yield from _match(obs[slots.CLUSTER], obs[key], key)
    if joint := results.regions.uns.get(slots.X_JOINT):
        shares = (
            f"{share:.0%} from {name}" for name, share in zip(joint["contexts"], joint["signal_share"], strict=True)
        )
        if results.components.n_signal:
            yield f"Of the signal, the embedding takes {_listed(shares)}."


def _match(clusters: pd.Series, labels: pd.Series, key: str) -> Iterator[str]:
    """How far one of the user's columns of labels is the same as the clusters."""
    if is_number(labels) or not 1 < labels.nunique() <= len(labels) / 2:
        return
    pairs = pd.DataFrame({"cluster": clusters, "label": labels}).astype(object).value_counts()
    if len(pairs):
        totals, commonest = pairs.groupby(level=0).sum(), pairs[~pairs.index.droplevel(1).duplicated()]
        parts = {
            group: f"{label} in cluster {group} ({n:,} of {totals[group]:,})" for (group, label), n in commonest.items()
        }
        yield f"The commonest {key} is {_listed(parts[group] for group in clusters.cat.categories if group in parts)}."


def _doublets(results: Results) -> Iterator[str]:
    if slots.PREDICTED_DOUBLET not in results.found:
        return
    flags = results.windows.obs[slots.PREDICTED_DOUBLET]
    flagged = f"{counted(n := int(flags.sum()), 'cell')} ({flags.mean():.1%}) {'is' if n == 1 else 'are'} flagged"
    if not results.sought_doublets:
        yield "There are too few cells to look for doublets."
    elif len(results.cluster_names) < 2:
        yield "A doublet is known by lying between two kinds of cell, so one cluster cannot show if there are any."
        if n:
            yield f"{flagged} in predicted_doublet all the same; nothing was left out for that."
    elif n:
        yield f"{flagged} in predicted_doublet for looking like two nuclei of different kinds."
        yield "Such cells are shown, but take no part in markers and tracks."
        shares = flags.groupby(results.windows.obs[slots.CLUSTER], observed=True).mean()
        if len(mixed := shares.index[shares > 0.5]):
            yield f"They make up most of {_listed(f'cluster {cluster}' for cluster in mixed)}."
    else:
        yield "No cell looks like two nuclei of different kinds. Two of one kind cannot be told from one."


def _separation(results: Results, loci: Loci | None) -> Iterator[str]:
    if len(results.cluster_names) < 2:
        return
    for context, adata in _embedded(results).items():
        yield from _levels(adata.obs, results.windows.obs[slots.CLUSTER], quantity(context))
    if results.markers is None:
        yield "There are too few data to test single regions."
    elif loci is None:
        yield f"No single region differs in {quantity(results.context)} beyond the global level and chance."
    else:
        n_regions, best = results.markers["name"].nunique(), loci.table.drop_duplicates("name")
        share, short = best["broad"].mean(), best[~best["broad"]]
        marks = f"{counted(n_regions, 'region')} mark{'s' * (n_regions == 1)} a cluster"
        yield f"Beyond the global level of {quantity(results.context)}, {marks}."
        mostly = f"mainly in {'broad domains' if share > 0.5 else 'short regions'}"
        mostly = "both in broad domains and in short regions" if 1 / 3 <= share <= 2 / 3 else mostly
        which = f"of the {'best ' * (len(best) < n_regions)}{len(best):,}"
        widths = f"the difference spans {BROAD // 1000} kb or more in {len(best) - len(short) or 'none'} {which}"
        if len(short):
            typical = _bases((short["end"] - short["start"]).median())
            widths += f", and the typical {'other ' * bool(share)}one is {typical} wide"
        yield f"These lie {mostly}: {widths}."


def _levels(obs: pd.DataFrame, clusters: pd.Series, what: str) -> Iterator[str]:
    """Judged by the level that allows for which sites a cell covers, and told in plain means."""
    levels = obs[slots.GLOBAL_LEVEL]
    centres = levels.groupby(clusters, observed=True).transform("mean")
    means = obs[slots.MEAN_METHYLATION].groupby(clusters, observed=True).mean()
    low, high = (f"{_percent(means[group])} in cluster {group}" for group in (means.idxmin(), means.idxmax()))
    is_apart = centres.max() - centres.min() > _APART * (levels - centres).std()
    if is_apart and explained(levels.to_numpy(), clusters)[1] < _ALPHA:
        yield f"The global level of {what} sets clusters apart: it runs from {low} to {high}."
    else:
        yield f"The global level of {what} does not set the clusters apart ({low} to {high})."


def _drivers(results: Results) -> Iterator[str]:
    if results.components is None:
        return
    obs = results.windows.obs
    text, drives = _driver(results.components, np.log1p(obs[slots.N_SITES]))
    yield f"Depth (the number of sites) {text}."
    if drives:
        yield "That may be technical: colour the embedding by n_sites before you trust it."
    named = [key for key in dict.fromkeys([*results.batch, *results.color]) if key not in results.found]
    for key in named:
        text, drives = _driver(results.components, obs[key])
        yield f"The column {key} {text}."
        if drives and key in results.batch:
            yield "That is left after the batches were integrated, as when they hold different types."
        elif drives and not is_number(obs[key]):
            yield "If it stands for plates, and not for biology, pass it as --batch-key."
    if not named:
        yield "No plate or batch was checked: name a column of the sample sheet with --color or --batch-key."


def _driver(components: Components, values: pd.Series) -> tuple[str, bool]:
    """What a column does to the components above the noise, and the first two in any case; whether it drives any."""
    tested = components.scores.T[: max(components.n_signal, 2)]
    shares, pvalues = np.array([explained(scores, values) for scores in tested]).T
    if np.isnan(pvalues).all():
        return "has too few or too many different values to be checked", False
    if len(driven := np.flatnonzero((shares >= _DRIVES) & (pvalues * len(tested) < _ALPHA))):
        return f"explains {_listed(f'{shares[number]:.0%} of PC {number + 1}' for number in driven)}", True
    which = (
        "does not drive the one component" if len(tested) == 1 else f"drives none of the first {len(tested)} components"
    )
    return which + " beyond chance" * bool(np.nanmax(shares) >= _DRIVES), False


def explained(values: np.ndarray, by: pd.Series) -> tuple[float, float]:
    """The adjusted R² of values, on a line through numbers or on the means of labels, and the p-value of its F-test."""
    used = np.isfinite(values) & (np.isfinite(by.astype(float)) if is_number(by) else by.notna()).to_numpy()
    y, by = values[used].astype(float), by[used]
    n_terms = min(by.nunique() - 1, 1) if is_number(by) else by.nunique() - 1
    n_free = len(y) - n_terms - 1
    if n_terms < 1 or n_free < n_terms or not y.var():
        return np.nan, np.nan
    if is_number(by):
        share = np.corrcoef(y, by.to_numpy(dtype=float))[0, 1] ** 2
    else:
        codes = pd.factorize(by)[0]
        share = (np.bincount(codes, y) / np.bincount(codes))[codes].var() / y.var()
    rest = max(1 - share, 1e-12) / n_free
    return 1 - rest * (len(y) - 1), fdtrc(n_terms, n_free, share / n_terms / rest)


def _subsets(results: Results) -> Iterator[str]:
    var, obs = results.windows.var, results.windows.obs
    if slots.SUBSET_SPECIFIC not in var:
        return
    if not (n := int(var[slots.SUBSET_SPECIFIC].sum())):
        yield "A test that uses no clusters finds no single window that splits the cells into two states."
        if results.has_markers:
            yield "It needs more data in a window than the comparison of clusters does."
        return
    yield f"A test that uses no clusters finds two states or more among the cells in {counted(n, 'window')}."
    n_groups, n_clusters = obs[slots.SUBPOPULATION].nunique(), len(results.cluster_names)
    if n_groups < 2:
        yield "These states alone do not sort the cells into groups."
    else:
        yield f"Cells that share these states make {n_groups:,} subpopulations."
    if n_clusters and max(n_groups, 1) != n_clusters:
        yield "This view rests on other evidence than the clusters, and need not agree with them."


def _clones(results: Results) -> Iterator[str]:
    if slots.CLONE in results.found:
        clones = counted(results.windows.obs[slots.CLONE].nunique(), "clone")
        yield f"By the single CpGs that they share, the cells form {clones}."


def _embedded(results: Results) -> dict[str, AnnData]:
    return {results.context: results.regions, **results.others}


def is_number(values: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)


def _listed(items: Iterable[str]) -> str:
    parts = list(items)
    if len(parts) > _MAX_LISTED + 1:
        parts[_MAX_LISTED:] = [f"{len(parts) - _MAX_LISTED:,} more"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.1 else f"{share:.2%}"


def _bases(width: float) -> str:
    return f"{width:,.0f} bases" if width < 1000 else f"{width / 1000:.1f} kb"
