"""The findings in plain sentences. Each fact is worded here once, so that the page cannot contradict itself."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import bdtrc, fdtrc

from .._data import slots
from .._data.record import step_parameters
from ..pl._style import counted
from ._loci import BROAD, Loci
from ._results import Components, Results, is_number, quantity

_ALPHA = 0.01
_DRIVES = 0.25
"""The share of a component's variance from which a column is said to drive it."""
_APART = 2
"""The distance between two clusters' global levels, in standard deviations within clusters, that parts their cells."""
_FEW_CELLS = 40
"""Among fewer, chance leaves wide gaps, so that even a clear one may not establish groups."""
_NEARLY_ALL = 0.9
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
    which = "Of those kept, the" if results.left_out else "The"
    yield f"{which} median cell covers {obs[slots.N_SITES].median():,.0f} sites and has {level}."


def _clusters(results: Results) -> Iterator[str]:
    if results.regions is None or results.components is None:
        yield "The cells have too little data in common to be embedded, so no clusters were sought."
        return
    obs, names = results.windows.obs, results.cluster_names
    searches = [step_parameters(own, "variable_regions") for own in _embedded(results).values()]
    alike = not any(search.get("structure_found", results.components.n_signal) for search in searches)
    if len(names) > 1:
        yield f"The cells form {len(names):,} clusters."
        if alike:
            yield "They may be noise: the search found no difference between cells that holds across the genome."
    else:
        yield f"The cells form one cluster{''.join(f' ({name})' for name in names.values() if name)}."
        if alike:
            yield "No difference between them holds across the genome: they are alike, or the data too few to tell."
        else:
            yield "They do differ along the first components, but no gap between groups was established."
            if len(obs) < _FEW_CELLS:
                yield f"{len(obs)} cells are often too few for that, even where the embedding shows a gap."
            else:
                yield "They may form a gradient, or types that have few cells or lie close together."
            text, drives = _driver(results.components, obs[slots.GLOBAL_LEVEL])
            if drives:
                yield f"Their global level of {quantity(results.context)} {text}."
    if slots.LEIDEN in results.found and (n_groups := obs[slots.LEIDEN].nunique()) > len(names):
        yield "Clusters are cut only at gaps, so one may hold several close types."
        yield f"The column leiden, which needs no gap, has {n_groups:,} groups."
    if n_unplaced := int(obs[slots.CLUSTER].isna().sum()):
        yield f"{counted(n_unplaced, 'cell')} had too little data to be given a cluster."
    if slots.MARKER_TYPE in results.found and obs[slots.MARKER_TYPE].notna().any():
        yield "A name from --markers is that of the list that best fits the cluster as a whole, not each of its cells."
    if joint := results.regions.uns.get(slots.X_JOINT):
        shares = (
            f"{share:.0%} from {name}" for name, share in zip(joint["contexts"], joint["signal_share"], strict=True)
        )
        if results.components.n_signal:
            yield f"Of the signal, the embedding takes {_listed(shares)}."


def cluster_table(results: Results) -> pd.DataFrame | None:
    """Each cluster's name, size and commonest label in the user's columns; None unless there are several."""
    obs, names = results.windows.obs, results.cluster_names
    if len(names) < 2:
        return None
    table = pd.DataFrame({"cluster": list(names)}, index=list(names))
    if any(names.values()):
        table["name"] = [name or "" for name in names.values()]
    table["cells"] = obs[slots.CLUSTER].value_counts().rename(str)
    for key in results.labels:
        found = _commonest(obs[key], obs[slots.CLUSTER])
        texts = {cluster: f"{label} ({n:,} of {total:,})" for cluster, label, n, total in found}
        table[f"commonest {key}"] = pd.Series(texts, dtype=object)
    return table


def _commonest(values: pd.Series, groups: pd.Series) -> Iterator[tuple[str, object, int, int]]:
    """Each group with its commonest label, the cells that have it, and those that have any."""
    for group, labels in values.groupby(groups, observed=True):
        if labels.count():
            counts = labels.value_counts()
            yield str(group), counts.idxmax(), int(counts.max()), int(counts.sum())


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
    else:
        if n:
            yield f"{flagged} in predicted_doublet for looking like two nuclei of different kinds."
            yield "Such cells are shown, but take no part in markers and tracks."
            shares = flags.groupby(results.windows.obs[slots.CLUSTER], observed=True).mean()
            if len(mixed := shares.index[shares > 0.5]):
                yield f"They make up most of {_named(slots.CLUSTER, mixed)}."
        else:
            yield "No cell was flagged."
        yield f"There may be {'more' if n else 'some all the same'}: a doublet is missed if its two kinds lie close"
        yield "together or are the same, or if their mixture looks like a third kind."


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
        is_cut = len(best) < n_regions
        which = f"of the {len(best):,}{' that the table has room for' * is_cut}"
        if share:
            widths = f"the difference spans {BROAD // 1000} kb or more in {len(best) - len(short):,} {which}"
        else:
            widths = f"no marker {'in the table ' * is_cut}is seen to reach across {BROAD // 1000} kb"
        if len(short):
            typical = _bases((short["end"] - short["start"]).median())
            widths += f", and the typical {'other ' * bool(share)}region is {typical} wide"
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
    driving = []
    for key in named:
        text, drives = _driver(results.components, obs[key])
        yield f"{'After integration, the' if key in results.batch else 'The'} column {key} {text}."
        driving += [key] * drives
    if left := [key for key in driving if key in results.batch]:
        yield f"Integration did not remove the effect of {_listed(left)}."
    labels = [key for key in named if key in results.labels]
    unmixed = {key: text for key in labels if (text := _of_one_label(obs, key, slots.CLUSTER))}
    yield from (text for key, text in unmixed.items() if key in results.batch)
    if left or unmixed.keys() & results.batch:
        yield "Either the batches hold different types, or the correction failed and clusters may be batches."
    yield from (text for key, text in unmixed.items() if key not in results.batch)
    if others := [key for key in labels if key not in results.batch and (key in driving or key in unmixed)]:
        which = others[0] if len(others) == 1 else f"one of {_listed(others)}"
        yield f"If {which} is technical and not biological, add it as --batch-key (which can be repeated)."
        if len(results.cluster_names) == 1:
            command = f"scmeth diff regions.h5ad --groupby {shlex.quote(others[0])} --out dmrs"
            yield f"To find where its groups differ, which needs no clusters, run: {command}"
    if not named:
        yield "No plate or batch was checked: name a column of the sample sheet with --color or --batch-key."


def _of_one_label(obs: pd.DataFrame, key: str, groupby: str) -> str:
    """A sentence on the groups that one label nearly fills, where its share of all cells does not explain that."""
    shares, n_groups = obs[key].value_counts(normalize=True), obs[groupby].nunique()
    groups = [
        group
        for group, label, n, total in _commonest(obs[key], obs[groupby])
        if n >= _NEARLY_ALL * total and bdtrc(n - 1, total, shares.loc[label]) * n_groups < _ALPHA
    ]
    if not groups:
        return ""
    return f"All or nearly all cells share one {key} in {'each of ' * (len(groups) > 1)}{_named(groupby, groups)}."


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
    n_loci = len(results.splits)
    where = counted(n, "window")
    if n_loci < n:
        where = f"{n_loci:,} separate {'locus' if n_loci == 1 else 'loci'} ({where})"
    yield f"A test that uses no clusters finds two states or more among the cells in {where}."
    if (n_groups := obs[slots.SUBPOPULATION].nunique()) < 2:
        yield "These states alone do not sort the cells into groups."
    else:
        yield f"Cells that share these states make {n_groups:,} subpopulations."
        yield from filter(None, (_of_one_label(obs, key, slots.SUBPOPULATION) for key in results.labels))
    if results.batch:
        yield f"This test does not allow for {_listed(results.batch)}, so its states may be those of batches."
    if results.cluster_names and not _agree(obs[slots.SUBPOPULATION], obs[slots.CLUSTER]):
        yield "This view differs from the clustering: it rests on other evidence, and need not agree with it."


def _agree(first: pd.Series, second: pd.Series) -> bool:
    """Whether the groups pair off, with nearly all cells of each in its partner."""
    shared = pd.crosstab(first.to_numpy(), second.to_numpy()).to_numpy()
    return all((shared.max(axis, initial=0) >= _NEARLY_ALL * shared.sum(axis)).all() for axis in (0, 1))


def _clones(results: Results) -> Iterator[str]:
    if slots.CLONE in results.found:
        clones = counted(results.windows.obs[slots.CLONE].nunique(), "clone")
        yield f"By the single CpGs that they share, the cells form {clones}."


def _embedded(results: Results) -> dict[str, AnnData]:
    return {results.context: results.regions, **results.others}


def _listed(items: Iterable[str]) -> str:
    parts = list(items)
    if len(parts) > _MAX_LISTED + 1:
        parts[_MAX_LISTED:] = [f"{len(parts) - _MAX_LISTED:,} more"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def _named(kind: str, groups: Collection[object]) -> str:
    return f"{kind}{'s' * (len(groups) > 1)} {_listed(map(str, groups))}"


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.1 else f"{share:.2%}"


def _bases(width: float) -> str:
    return f"{width:,.0f} bases" if width < 1000 else f"{width / 1000:.1f} kb"
