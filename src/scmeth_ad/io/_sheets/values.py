"""The type of a sample sheet's column, from its text."""

import unicodedata

import numpy as np
import pandas as pd

from ..._support.log import warn
from .._text import MISSING, respelled

# Not every number is meant as one: a leading zero marks a label, and 1E5 is the name of a well.
_WHOLE = r"[-+]?(?:0|[1-9][0-9]{0,17})"
_DECIMAL = r"[-+]?(?:(?:(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+][0-9]+)?|[iI]nf)"


def typed(texts: pd.Series, origin: str) -> pd.Series:
    """Booleans, numbers or text, with gaps. A column that looks mistyped stays as it is, with a warning."""
    texts = texts.mask(texts.isin(MISSING))
    given = texts.dropna().astype(str)
    where = f"{origin}, column {texts.name!r}"
    if given.empty:
        return texts
    if given.str.lower().isin(["true", "false"]).all():
        return (given.str.lower() == "true").astype("boolean").reindex(texts.index)
    point, comma = _respelled(given, "."), _respelled(given, ",")
    by_point, by_comma = point.str.fullmatch(_DECIMAL), comma.str.fullmatch(_DECIMAL)
    if by_point.all() and by_comma.all() and (with_comma := given.str.contains(",")).any():
        warn(f"{where} stays text: {given[with_comma].iloc[0]!r} may be thousands or a decimal. Take out the comma.")
    elif point.str.fullmatch(_WHOLE).all() or (not by_point.all() and comma.str.fullmatch(_WHOLE).all()):
        return (point if by_point.all() else comma).astype(np.int64).astype("Int64").reindex(texts.index)
    elif by_point.all() or by_comma.all():
        spelled = point if by_point.all() else comma
        decimals = spelled[spelled.str.contains(".", regex=False)].drop_duplicates()
        if decimals.astype(float).is_unique:
            return spelled.astype(float).reindex(texts.index)
        warn(f"{where} stays text, because it has labels such as 1.1 and 1.10 that would be the same number.")
    elif (by_point & given.str.contains(".", regex=False)).mean() > 0.5:
        warn(f"{where} stays text, because {given[~by_point].iloc[0]!r} is not a number.")
    else:
        _warn_of_twins(list(given.unique()), where)
    return texts


def _respelled(texts: pd.Series, decimal_mark: str) -> pd.Series:
    """Numbers as Python writes them; what is no number with this mark stays none."""
    return texts.map({text: respelled(text, decimal_mark) or text.replace(".", "?") for text in texts.unique()})


def _warn_of_twins(labels: list[str], where: str) -> None:
    seen: dict[str, str] = {}
    for label in labels:
        twin = seen.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if twin != label and len(label) > 1:
            warn(
                f"{where} has both {twin!r} and {label!r}, which are different groups. If they are one, mend the sheet."
            )
            return
