"""`tl.doublets` and `pl.doublets`."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_t
from sklearn.metrics import average_precision_score

import scmeth_ad as scm
from scmeth_ad._methods.clusters.merging import Cells
from scmeth_ad._methods.doublets import mixture
from scmeth_ad._methods.prototypes import TAILS, Spread


def embedded(rates, seed=0):
    rng = np.random.default_rng(seed)
    totals = rng.poisson(2 * rng.lognormal(0, 0.3, (len(rates), 1)), rates.shape)
    methylated = rng.binomial(totals, rates)
    adata = scm.io.from_counts(methylated, totals - methylated)
    scm.tl.pca(adata)
    return adata


def of_types(types):
    return np.where(np.arange(400) // 50 == types[:, None], 0.15, 0.8)


@pytest.fixture(scope="module")
def mixed():
    first = np.arange(300) % 5
    second = np.where(np.arange(300) < 18, (first + 1 + np.arange(300) // 5) % 5, first)
    adata = embedded((of_types(first) + of_types(second)) / 2)
    adata.obs["is_doublet"] = first != second
    scm.tl.doublets(adata)
    return adata


def test_doublets_no_deeper_than_single_cells_are_found(mixed):
    truth, flagged = mixed.obs["is_doublet"], mixed.obs["predicted_doublet"]
    assert average_precision_score(truth, mixed.obs["doublet_score"]) > 0.95
    assert min(truth[flagged].mean(), flagged[truth].mean()) > 0.85
    assert mixed.uns["scmeth"]["steps"]["doublets"]["rate"] == pytest.approx(0.06 / 0.8, abs=0.025)


@pytest.mark.parametrize(
    "rates",
    [
        of_types(np.repeat([0, 1, 2], [147, 147, 6])),
        np.where(np.linspace(0, 1, 300)[:, None] > np.linspace(0, 1, 400), 0.2, 0.8),
        0.5 + np.outer(np.linspace(-0.3, 0.3, 300), np.resize([1, -1], 400)),
        of_types(np.zeros(100)),
    ],
    ids=["a rare type", "a bent trajectory", "a straight one", "identical cells"],
)
def test_single_cells_are_not_flagged(rates):
    assert not scm.tl.doublets(embedded(rates), copy=True).obs["predicted_doublet"].any()


def test_a_type_that_shows_only_in_a_faint_component_is_not_flagged():
    adata = embedded(of_types(np.repeat([0, 1, 2], [147, 147, 6])))
    adata.uns["pca"]["n_signal"] = 1
    assert not scm.tl.doublets(adata, copy=True).obs["predicted_doublet"].any()
    adata.obsm["X_pca"][:, 1:] = np.random.default_rng(0).normal(size=(300, 19))
    assert scm.tl.doublets(adata, copy=True).obs["predicted_doublet"].to_numpy()[-6:].all()


def test_the_probability_follows_the_formula():
    rng, scale = np.random.default_rng(0), np.array([[1.0, 0.3], [0.3, 2.0]])
    centres, shares = rng.normal(0, 4, (3, 2)), np.array([0.5, 0.3, 0.2])
    cells = Cells(rng.normal(0, 3, (20, 2)), np.zeros((20, 2)), np.ones(20))
    single = sum(
        share * multivariate_t(at, scale, TAILS).pdf(cells.places) for at, share in zip(centres, shares, strict=True)
    )
    double = 0
    for a, b in np.ndindex(3, 3):
        gap = mixture._SHARE_SPREAD * (centres[a] - centres[b])
        pair = multivariate_t((centres[a] + centres[b]) / 2, scale + np.outer(gap, gap), TAILS)
        double += shares[a] * shares[b] * pair.pdf(cells.places)
    found = mixture._Mixture(centres, 1e9 * shares, Spread.of(scale, cells), 0.1).chances(cells)[1]
    np.testing.assert_allclose(found, 0.1 * double / (0.1 * double + 0.9 * single), rtol=1e-6)


def test_the_order_of_cells_does_not_matter_and_the_threshold_does(mixed):
    turned = scm.tl.doublets(mixed[::-1], threshold=1e-9, copy=True)
    np.testing.assert_array_equal(turned.obs["doublet_score"].to_numpy()[::-1], mixed.obs["doublet_score"])
    assert turned.obs["predicted_doublet"].all()


def test_a_cell_without_data_has_no_score(mixed):
    adata = mixed.copy()
    adata.obs.loc[adata.obs_names[0], "effective_coverage"] = 0
    scm.tl.doublets(adata)
    assert np.isnan(adata.obs["doublet_score"].iloc[0]) and not adata.obs["predicted_doublet"].iloc[0]


def test_real_neurons_added_in_pairs(real_data):
    counts = [
        pd.read_table(real_data / "luo2017" / f"{name}.tsv.gz", index_col=0).to_numpy() for name in ("meth", "total")
    ]
    types = pd.read_table(real_data / "luo2017" / "cells.tsv")["subtype"].to_numpy(dtype=str)
    first, second, rest = np.split(np.random.default_rng(5).permutation(len(types)), [30, 60])
    methylated, total = (np.vstack([layer[first] + layer[second], layer[rest]]) for layer in counts)
    adata = scm.io.from_counts(methylated, total - methylated)
    scm.tl.pca(adata)
    scm.tl.doublets(adata)
    flagged = adata.obs["predicted_doublet"].to_numpy()
    # The two kinds of Sst neuron are too alike for their pairs to show.
    differ = types.astype("U4")[first] != types.astype("U4")[second]
    assert flagged[:30][differ].mean() > 0.6 and flagged[30:].mean() < 0.04


def test_the_plot(mixed):
    figure = scm.pl.doublets(mixed, basis="pca", show=False)
    assert figure.axes[0].get_title("left") == f"{mixed.obs['predicted_doublet'].sum()} of 300 cells flagged"
    assert sum(bar.get_height() for bar in figure.axes[0].patches) == len(figure.axes[1].collections[0].get_offsets())
    plt.close(figure)
    with pytest.raises(KeyError, match="no embedding 'tsne'"):
        scm.pl.doublets(mixed, basis="tsne")


def test_earlier_steps_are_named():
    adata = scm.datasets.simulate(4, chrom_sizes=[20_000])
    with pytest.raises(ValueError, match=r"scm\.tl\.pca"):
        scm.tl.doublets(adata)
    with pytest.raises(ValueError, match=r"scm\.tl\.doublets"):
        scm.pl.doublets(adata)


def test_a_few_cells_get_no_scores(mixed):
    few = scm.tl.doublets(mixed[:39], copy=True)
    assert few.obs["doublet_score"].isna().all()
    assert not few.obs["predicted_doublet"].any()
