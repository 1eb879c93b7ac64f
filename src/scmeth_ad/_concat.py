"""Joining the cells of several data sets."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix, vstack

from ._calls.base import Calls
from ._calls.counting import count_type
from ._calls.in_memory import CallsInMemory, join_cells
from ._calls.store.stored import StoredCalls
from ._data import slots
from ._data.calls import carries_calls, get_calls, set_calls
from ._data.counts import count_unit, get_counts
from ._data.dense import rate_layers
from ._data.reading import reading_options
from ._data.record import record_step, settings, update_settings
from ._data.selection import has_coordinates
from ._data.variables import count_layers_for
from ._genome.chromosomes import Genome, some_names
from ._genome.intervals import Intervals, genomic_order, interval_names
from ._support.docstrings import documented

_WHAT_A_CALL_MEASURES = ("modification", "merge_strands")


@documented
def concat(
    adatas: Iterable[AnnData] | Mapping[str, AnnData],
    *,
    label: str | None = None,
    keys: Sequence[str] | None = None,
    index_unique: str | None = None,
    n_jobs: int | None = None,
) -> AnnData:
    """Join the cells of data sets, calls included.

    The result has the variables of all of them, counted afresh from the calls for every cell. Without calls, a
    variable that a data set lacks is unobserved in its cells. Results that were fitted to one data set, such as
    variances, embeddings and trees, do not hold for the whole and are left out.

    Parameters
    ----------
    adatas
        The data sets, or a mapping from keys to them. Their calls are all in memory, or all in stores. They share
        their context, `modification`, `merge_strands` and count unit.
    label
        A new column of `.obs` that says which data set each cell came from.
    keys
        The data sets' names in that column; by default their numbers.
    index_unique
        Add this separator and the key to each cell's name, as needed when names repeat.
    $n_jobs

    Returns
    -------
    A new AnnData with all columns of `.obs`, the calls, the variables' coordinates and their count layers; and with
    rates if every data set had them.

    Examples
    --------
    >>> plates = {"a": scm.datasets.simulate(10), "b": scm.datasets.simulate(20, rng=1)}
    >>> scm.concat(plates, label="plate", index_unique="-").n_obs
    30
    """
    if isinstance(adatas, Mapping):
        keys, adatas = list(adatas) if keys is None else keys, adatas.values()
    parts: list[AnnData] = [] if isinstance(adatas, AnnData) else list(adatas)
    if not parts:
        raise ValueError("scm.concat takes a list of AnnData, or a mapping to them, with at least one.")
    context = _shared("contexts", {settings(part).get(slots.CONTEXT) for part in parts} - {None})
    reading = _shared_reading(parts)
    counted = [part for part in parts if part.n_vars]
    unit = _shared("count units", {count_unit(part) for part in counted})
    obs = _joined_obs(parts, label, keys, index_unique)
    calls = _joined_calls(parts)
    var, columns = _joined_variables(counted)
    if not counted:
        layers = {}
    elif calls is not None:
        if not all(map(has_coordinates, counted)):
            raise ValueError("The variables need the columns 'chrom', 'start' and 'end' in .var.")
        layers = count_layers_for(calls, Intervals.from_frame(var, calls.genome), unit, n_jobs=n_jobs)
    else:
        layers = _stacked_counts(parts, columns, len(var))
    result = AnnData(obs=obs, var=var, layers=layers)
    update_settings(result, {slots.CONTEXT: context, slots.UNIT: unit})
    record_step(result, "read", **reading)
    if calls is not None:
        set_calls(result, calls)
    if all(slots.RATE in part.layers for part in parts):
        result.layers.update(rate_layers(result, n_jobs=n_jobs))
        result.X = result.layers[slots.RATE].copy()
    return result


def _shared(what: str, values: set[Any]) -> Any:
    if len(values) > 1:
        raise ValueError(
            f"The data sets have different {what} ({some_names(sorted(values))}), so they cannot be joined."
        )
    return next(iter(values), None)


def _shared_reading(parts: Sequence[AnnData]) -> dict[str, Any]:
    """The reading options that hold for the whole. The others, such as a blacklist, only leave calls out."""
    first, *others = readings = [reading_options(part) for part in parts]
    shared = {
        name: value for name, value in first.items() if all(np.array_equal(value, r.get(name, [])) for r in others)
    }
    for name in _WHAT_A_CALL_MEASURES:
        shared[name] = _shared(f"values of {name}", {reading[name] for reading in readings if name in reading})
    return shared


def _joined_obs(
    parts: Sequence[AnnData], label: str | None, keys: Sequence[str] | None, index_unique: str | None
) -> pd.DataFrame:
    names = pd.Index(np.concatenate([part.obs_names for part in parts]))
    if index_unique is None and not names.is_unique:
        raise ValueError(
            f"Cell names repeat: {some_names(names[names.duplicated()].unique())}. "
            "Pass index_unique='-' to add each data set's key to them."
        )
    cells = [AnnData(obs=part.obs.copy()) for part in parts]
    for part in cells:
        part.strings_to_categoricals()
    obs = anndata.concat(cells, join="outer", label=label, keys=keys, index_unique=index_unique).obs
    # Text with gaps can be saved only as categories.
    return obs.astype({name: "category" for name in obs if obs[name].dtype == object and obs[name].isna().any()})


def _joined_calls(parts: Sequence[AnnData]) -> Calls | None:
    if not any(map(carries_calls, parts)):
        return None
    calls = [get_calls(part) for part in parts]
    in_memory = [held for held in calls if isinstance(held, CallsInMemory)]
    stored = [held for held in calls if isinstance(held, StoredCalls)]
    if in_memory and stored:
        raise ValueError("Some data sets have their calls in memory and some in a store. Read them all with store=.")
    if in_memory:
        return join_cells([cell for held in in_memory for cell in held.cells()])
    paths = list(dict.fromkeys(path for held in stored for path in held.paths))
    return StoredCalls.find(paths, np.concatenate([held.ids for held in stored]))


def _joined_variables(parts: Sequence[AnnData]) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """All variables once, and for each data set the places of its own among them."""
    located = all(map(has_coordinates, parts))
    frames = [part.var[slots.COORDINATES if located else []] for part in parts]
    if all(frame.equals(frames[0]) for frame in frames):
        var = frames[0].copy() if frames else pd.DataFrame(index=pd.Index([], dtype=str))
        return var, [np.arange(len(var))] * len(frames)
    every = pd.concat(frames)
    if located:
        genome = Genome.of(every["chrom"].unique())
        named_by_place = every.index == interval_names(every)
        every["chrom"] = pd.Categorical.from_codes(genome.index(every["chrom"]), genome.names)
        every.index = every.index.where(~named_by_place, interval_names(every))  # `1:0-10` is `chr1:0-10`
    var = every[~every.index.duplicated()]
    if located:
        if not var.loc[every.index].equals(every):
            raise ValueError("The data sets give one name to different regions. Count the same regions in each.")
        var = var.iloc[genomic_order(var)]
    return var.copy(), np.split(var.index.get_indexer(every.index), np.cumsum([len(frame) for frame in frames])[:-1])


def _stacked_counts(parts: Sequence[AnnData], columns: Sequence[np.ndarray], n_variables: int) -> dict[str, Any]:
    counts = [get_counts(part) for part in parts]
    dtype = count_type(max(sum(int(layer.data.max(initial=0)) for layer in pair) for pair in counts))
    layers = {}
    for name, of_parts in zip((slots.METHYLATED, slots.UNMETHYLATED), zip(*counts, strict=True), strict=True):
        widened = [
            csr_matrix((layer.data, places[layer.indices], layer.indptr), shape=(layer.shape[0], n_variables))
            for layer, places in zip(of_parts, columns, strict=True)
        ]
        layers[name] = vstack(widened, format="csr", dtype=dtype).sorted_indices()
    return layers
