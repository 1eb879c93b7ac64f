"""`scmeth diff` gives what the functions give."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import scmeth_ad as scm
from scmeth_ad.cli import main


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    adata = scm.datasets.simulate(90, trajectory=True, n_donors=3, chrom_sizes=[500_000], n_regions=15, coverage=0.25)
    adata.obs["stage"] = pd.qcut(adata.obs["pseudotime"], 3, labels=False)
    adata.obs["level"] = np.where(adata.obs["true_shift"] > 0, "high", "low")
    scm.io.write(adata, file := tmp_path_factory.mktemp("diff") / "cells.h5ad")
    return adata, file


@pytest.mark.parametrize(
    ("arguments", "call", "options"),
    [
        ("pseudotime --covariate donor --covariate n_sites", "find_trends", {"covariates": ["donor", "n_sites"]}),
        ("pseudotime --smooth --no-adjust-global", "find_trends", {"smooth": True, "adjust_global": False}),
        ("stage --trend", "find_trends", {}),
        (
            "stage --reference 0 --reference 1 --adjust-global",
            "find_dmrs",
            {"reference": [0, 1], "adjust_global": True},
        ),
        ("level --group low", "find_dmrs", {"group": "low"}),
    ],
)
def test_options_reach_the_test(saved, tmp_path, arguments, call, options):
    (adata, file), key = saved, arguments.split()[0]
    result = CliRunner().invoke(main, ["diff", str(file), "-o", str(tmp_path), "--groupby", *arguments.split()])
    assert result.exit_code == 0, result.output
    expected, written = getattr(scm.tl, call)(adata, key, **options), pd.read_csv(tmp_path / "dmrs.tsv", sep="\t")
    assert list(written) == list(expected) and list(written["start"]) == list(expected["start"]) != []
    assert "The mean over all sites differs. low: -0." in result.output or key != "level"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("pseudotime --covariate sex", "--covariate: the table"), ("pseudotime --reference 1", "takes no --group")],
)
def test_wrong_options_are_named(saved, tmp_path, arguments, message):
    result = CliRunner().invoke(main, ["diff", str(saved[1]), "-o", str(tmp_path), "--groupby", *arguments.split()])
    assert result.exit_code == 1 and message in result.output
