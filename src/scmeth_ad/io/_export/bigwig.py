"""Pooled calls as a bigWig track."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from ..._calls.base import Calls
from ..._calls.counting import Unit
from ..._calls.pooling import pool_stripe
from ..._calls.stripes import Stripe, map_stripes
from ..._genome.chromosomes import MAX_LENGTH, POSITION_MASK, some_names, split_keys
from ..._support.checks import whole_number
from ..._support.files import FilePath
from ..._support.log import warn
from .._text import read_lines
from .bigwig_file import Piece, write_file, zoom_widths

PIECE_BINS = 2**16
"""Bins that are written at a time, so that a contig costs no round of its own."""


@dataclass(frozen=True)
class Chromosomes:
    """The name and length under which each chromosome of the calls is written. Length 0 leaves it out."""

    names: list[str]
    lengths: np.ndarray


def chromosomes(
    calls: Calls, chrom_sizes: FilePath | Mapping[str, int] | None, bin_size: int, n_jobs: int | None
) -> Chromosomes:
    """The given chromosomes, checked against the calls; or else the calls' own, which end with their last bin."""
    given = None if chrom_sizes is None else _read_sizes(chrom_sizes)
    names, ends = calls.genome.names, np.zeros(len(calls.genome.names), dtype=np.int64)
    for chrom, position in map(split_keys, map_stripes(_last_sites, calls, n_jobs=n_jobs)):
        ends[chrom] = position + 1
    if given is None:
        return Chromosomes(list(names), np.minimum(-(-ends // bin_size) * bin_size, MAX_LENGTH - 1))
    result = Chromosomes(list(names), np.zeros_like(ends))
    for number, (name, length) in zip(calls.genome.index(given), given.items(), strict=True):
        if number >= 0:
            if ends[number] > length:
                raise ValueError(
                    f"{names[number]} has a call at {ends[number]:,}, past its length of {length:,} in chrom_sizes. "
                    "Check that both are of the same genome assembly."
                )
            result.names[number], result.lengths[number] = name, length
    if not result.lengths.any():
        raise ValueError(f"chrom_sizes names {some_names(given)}; the data have {some_names(names)}.")
    if unlisted := [name for name, end, length in zip(names, ends, result.lengths, strict=True) if end and not length]:
        warn(f"The tracks leave out {some_names(unlisted)}, which chrom_sizes does not list.")
    return result


def _read_sizes(source: FilePath | Mapping[str, int]) -> dict[str, int]:
    if hasattr(source, "items"):
        return {
            str(name): whole_number(f"The length of {name}", n, maximum=MAX_LENGTH - 1) for name, n in source.items()
        }
    sizes = {}
    for number, fields in enumerate(map(str.split, read_lines(source)), 1):
        if fields and not fields[0].startswith("#"):
            if len(fields) < 2 or not fields[1].isdecimal() or not 0 < int(fields[1]) < MAX_LENGTH:
                raise ValueError(f"{source}, line {number}: expected a chromosome's name and its length.")
            sizes[fields[0]] = int(fields[1])
    return sizes


def _last_sites(stripe: Stripe) -> np.ndarray:
    last = np.full(len(stripe.calls.genome.names), -1)
    for tile in stripe.tiles():
        np.maximum.at(last, split_keys(tile.keys)[0], tile.keys)
    return last[last >= 0]


def bin_stripe(unit: Unit, bin_size: int, stripe: Stripe) -> np.ndarray:
    """Three rows: the first key of each covered bin, its methylated count and its total count."""
    pool = pool_stripe(unit, stripe)
    bins = pool.keys - (pool.keys & POSITION_MASK) % bin_size
    firsts = np.flatnonzero(np.diff(bins, prepend=-1))
    counts = (np.add.reduceat(values, firsts) for values in (pool.methylated, pool.methylated + pool.unmethylated))
    return np.array([bins[firsts], *counts])


def whole_bins(stripes: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The results of `bin_stripe`, with each bin that spans stripes joined."""
    last = np.empty((3, 0), dtype=np.int64)
    for bins in stripes:
        if bins.size:
            if last.size and last[0, 0] == bins[0, 0]:
                bins = np.column_stack([[last[0, 0], *(last[1:, 0] + bins[1:, 0])], bins[:, 1:]])
            else:
                yield last
            yield bins[:, :-1]
            last = bins[:, -1:]
    yield last


def write_track(
    path: Path, comment: bytes, chroms: Chromosomes, bin_size: int, parts: Iterable[tuple[np.ndarray, np.ndarray]]
) -> bool:
    """Write sorted bins, given as their first keys and their values. Returns whether there were any."""
    widths = zoom_widths(bin_size)
    pieces = _pieces(_stretches(parts, max(widths, default=bin_size)), bin_size, chroms)
    if (first := next(pieces, None)) is None:
        return False
    sizes = [(name, int(length)) for name, length in zip(chroms.names, chroms.lengths, strict=True) if length]
    with path.open("wb") as file:
        write_file(file, comment, sizes, widths, chain([first], pieces))
    return True


def _stretches(parts: Iterable[tuple[np.ndarray, np.ndarray]], width: int) -> Iterator[tuple[np.ndarray, ...]]:
    """The same bins, cut at the first multiple of `width` after `PIECE_BINS`, and not where stripes happen to end."""
    keys, values = np.empty(0, dtype=np.int64), np.empty(0)
    for more_keys, more_values in parts:
        keys, values = np.concatenate([keys, more_keys]), np.concatenate([values, more_values])
        while len(keys) > PIECE_BINS:
            last = keys[PIECE_BINS - 1]
            if (cut := np.searchsorted(keys, last - (last & POSITION_MASK) % width + width)) == len(keys):
                break
            yield keys[:cut], values[:cut]
            keys, values = keys[cut:], values[cut:]
    yield keys, values


def _pieces(stretches: Iterable[tuple[np.ndarray, ...]], bin_size: int, chroms: Chromosomes) -> Iterator[Piece]:
    numbers = np.cumsum(chroms.lengths > 0) - 1
    for keys, values in stretches:
        if (listed := chroms.lengths[split_keys(keys)[0]] > 0).any():
            chrom, starts = split_keys(keys[listed])
            yield numbers[chrom], starts, np.minimum(starts + bin_size, chroms.lengths[chrom]), values[listed]
