import os
import shutil
import warnings
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data with known answers."""
    if not (folder := os.environ.get("SCMETH_AD_TEST_DATA")):
        pytest.skip("SCMETH_AD_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def real_neurons(real_data):
    """Luo et al. 2017: cells x regions of methylated and of total counts, and the cells' subtypes."""
    folder = real_data / "luo2017"
    methylated, total = (pd.read_table(folder / f"{name}.tsv.gz", index_col=0).to_numpy() for name in ("meth", "total"))
    return methylated, total, pd.read_table(folder / "cells.tsv")["subtype"].to_numpy(dtype=str)


@pytest.fixture
def tiny_chunks(monkeypatch):
    """Stripes, tiles and blocks so small that a test's few calls cross many of their edges."""
    for name, value in {
        "_calls.stripes.STRIPE_CALLS": 50,
        "_calls.stripes.MAX_STRIPES": 13,
        "_calls.in_memory.TILE_CALLS": 400,
        "_genome.overlaps.CACHED_ENTRIES": 300,
        "_data.counts.BLOCK_COLUMNS": 97,
    }.items():
        monkeypatch.setattr(f"scmeth_ad.{name}", value)


@pytest.fixture
def as_a_reader(tmp_path, monkeypatch):
    """An empty working folder, in which an example fails if it warns, even of another library's deprecation."""
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings():
        warnings.simplefilter("error", FutureWarning)
        warnings.filterwarnings("ignore", "From 0.4 .update", FutureWarning)  # MuData 0.3 says so to everyone
        yield


@pytest.fixture(scope="session")
def chromium():
    """The browser's executable. `.ci/run` installs it and sets CI, so that its tests cannot skip there."""
    if not (path := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    return path


@pytest.fixture
def mudata():
    try:
        return pytest.importorskip("mudata")
    except TypeError as error:  # mudata 0.4.1 with anndata 0.14
        pytest.skip(f"mudata does not import with this anndata: {error}")
