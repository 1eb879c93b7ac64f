"""What the numbers of a row must satisfy. Detection and parsing apply the same checks."""

from collections.abc import Iterator, Mapping

import numpy as np

from ..._calls.codes import MAX_READS
from ..._genome.chromosomes import MAX_LENGTH
from .formats import COUNTS, RATES, Format

Columns = Mapping[str, np.ndarray]
Check = tuple[np.ndarray, str]
"""The rows that fail, and why."""

# A percent may be rounded to a whole number, or cut down to one.
_MOST_BELOW, _MOST_ABOVE = 0.0101, 0.0051


def whole_number_checks(role: str, values: np.ndarray) -> Iterator[Check]:
    """For floats that should be positions or counts."""
    noun, limit = (f"{role} count", MAX_READS) if role in COUNTS else (role, MAX_LENGTH - 1)
    yield np.isnan(values), f"the {noun} is not a number"
    yield values < 0, f"the {noun} is negative"
    yield values > np.floor(values), f"the {noun} is not a whole number"
    yield values > limit, f"the {noun} is above {limit:,}"


def _differs(given: np.ndarray, counted: np.ndarray) -> np.ndarray:
    error = given - counted
    return (error < -_MOST_BELOW) | (error > _MOST_ABOVE)


def row_checks(layout: Format, columns: Columns) -> Iterator[Check]:
    """For columns of whole numbers, as floats or unsigned, and of rates, which are NaN where missing."""
    position = columns[layout.position_role]
    if "end" in columns:
        width = columns["end"] - position
        low, high = layout.widths[0], layout.widths[-1]
        bad = width != low if low == high else (width < low) | (width > high)
        yield bad, f"the end should lie {low if low == high else f'{low} to {high}'} above the {layout.position_role}"
    if "position" in columns:
        yield position == 0, "the position is 0, but this format counts from 1; a 0-based column is called start"
    counts = {role: columns[role].astype(np.float32) for role in COUNTS if role in columns}
    if "coverage" in columns:
        for count in filter(counts.__contains__, ("methylated", "unmethylated")):
            yield columns[count] > columns["coverage"], f"the {count} count is above the coverage"
        if "methylated" in counts and "unmethylated" in counts:
            both = columns["methylated"] + columns["unmethylated"]
            yield both > columns["coverage"], "the two counts add up to more than the coverage"
    if (role := layout.rate_role) is None:
        return
    share = columns[role] * np.float32(1 / RATES[role])
    methylated, total = counts.get("methylated"), counts.get("coverage")
    if "unmethylated" in counts and methylated is not None:
        total = methylated + counts["unmethylated"] + counts.get("other", 0)
    elif "unmethylated" in counts and total is not None:
        methylated = total - counts["unmethylated"]
    if methylated is None:
        yield (share < 0) | (share > 1.00001), f"the {role} is not between 0 and {RATES[role]}"
    if (rest := f"{role}_unmethylated") in columns and total is not None:
        # Reads of other bases may take a little from the sum.
        both = share + columns[rest] * np.float32(1 / RATES[rest])
        yield (both > 1.011) | ((both < 0.5) & (total > 0)), f"the two {role}s do not add up to {RATES[role]}"
    if methylated is None and total is not None and "modification" not in layout.places:
        # Only nanopore callers count reads that give no call.
        for rate in filter(columns.__contains__, RATES):
            yield np.isnan(columns[rate]) & (total > 0), f"the {rate} is missing"
    if methylated is not None and total is not None:
        bad = _differs(share, methylated / total)
        if "coverage" in counts and bad.any():  # the share may be of all reads, also those of other bases
            bad &= _differs(share, methylated / counts["coverage"])
        yield bad, f"the {role} does not agree with the counts"
    elif total is not None and layout.check_whole_reads:
        reads = share * total
        bad = (np.abs(reads - np.round(reads)) > _MOST_BELOW * total) | ((share > 0) & (reads < 0.5))
        yield bad, f"no number of reads gives this {role} at this coverage"
