"""The figure of a stretch of genome."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from figure_parts import axes_of, names, picture
from matplotlib.colors import to_hex
from scipy import stats

import scmeth_ad as scm
from scmeth_ad._calls.in_memory import CallsInMemory

WIDE = "chr2:30000-90000"


@pytest.fixture(scope="module")
def simulated():
    return scm.datasets.simulate(12, chrom_sizes=[50_000, 150_000], n_regions=10)


@pytest.fixture
def adata(simulated):
    return simulated.copy()


def cell_names(axes):
    return names(axes["cells"], "y")


def window_table(adata, middles, layer="rate"):
    """The ordinary workflow's results for the windows with these middles."""
    windows = scm.pp.window_counts(adata, copy=True)
    scm.pp.rates(windows)
    scm.pp.highly_variable_sites(windows, min_cells=2, method="published")
    wanted = [f"chr2:{middle - 1500:.0f}-{middle + 1500:.0f}" for middle in middles]
    return windows.var.reindex(wanted), windows.to_df(layer).reindex(columns=wanted)


def band(ax, x, group=0):
    corners = np.concatenate([path.vertices for path in ax.collections[group].get_paths()])
    return pd.Series(corners[:, 1]).groupby(corners[:, 0]).agg(["min", "max"]).reindex(x).to_numpy().T


@pytest.mark.usefixtures("tiny_chunks")
def test_tracks_equal_the_workflows_windows(adata):
    axes = axes_of(scm.pl.locus(adata, WIDE))
    x, mean = axes["mean"].lines[0].get_data()
    var, rates = window_table(adata, x)
    assert axes["cells"].get_xlim() == (30000, 90000)
    assert axes["cells"].images[0].get_extent()[:2] == [x[0] - 300, x[-1] + 300]
    np.testing.assert_allclose(picture(axes["cells"]), rates, rtol=1e-6)
    assert rates.isna().any(axis=None)
    np.testing.assert_allclose(mean, var["mean"])
    weights = window_table(adata, x, "weight")[1]
    n_cells = weights.sum() ** 2 / (weights**2).sum()
    of_cells = stats.t.ppf(0.975, (n_cells - 1).clip(1)) * np.sqrt(var["variance"] / n_cells)
    margin = np.maximum(of_cells, 1.96 * var["mean_se"]).fillna(1)
    np.testing.assert_allclose(band(axes["mean"], x)[0], (var["mean"] - margin).clip(0), atol=1e-4)
    np.testing.assert_allclose(axes["variance"].lines[0].get_ydata(), var["variance"], atol=1e-12)
    np.testing.assert_allclose(
        band(axes["variance"], x), [var["variance_lower"], var["variance_upper"].clip(0, 1)], atol=1e-9
    )


def test_groups_order_the_cells_and_get_their_own_mean(adata):
    adata.obs["group"] = pd.Categorical(["b", "a", None] * 4)
    adata.obs["dendrogram_order"] = np.arange(12)[::-1]
    adata.uns["group_colors"] = ["#112233", "#445566"]
    axes = axes_of(scm.pl.locus(adata, WIDE, groupby="group"))
    order = [10, 7, 4, 1, 9, 6, 3, 0, 11, 8, 5, 2]
    assert cell_names(axes) == list(adata.obs_names[order])
    assert [to_hex(color) for color in picture(axes["bar group"])[::4, 0]] == ["#112233", "#445566", "#d0d0d0"]
    x = axes["mean"].lines[0].get_xdata()
    np.testing.assert_allclose(picture(axes["cells"]), window_table(adata, x)[1].iloc[order], rtol=1e-6)
    for line, name, color in zip(axes["mean"].lines, "ab", adata.uns["group_colors"], strict=True):
        np.testing.assert_allclose(line.get_ydata(), window_table(adata[adata.obs["group"] == name], x)[0]["mean"])
        assert line.get_color() == color


@pytest.mark.parametrize("calls", [True, False])
def test_bands_of_alike_groups_overlap_however_deep_the_cells(calls):
    rng, starts = np.random.default_rng(0), np.arange(400) * 100
    methylated = rng.binomial(30, rng.beta(0.5, 0.5, (16, 100)).repeat(4, axis=1))
    var = pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + 1})
    adata = scm.io.from_counts(methylated, 30 - methylated, var=var, obs=pd.DataFrame({"group": list("ab") * 8}))
    ax = axes_of(scm.pl.locus(adata, "chr1:0-40000", groupby="group", size=400, step=400, calls=calls))["mean"]
    (low_a, high_a), (low_b, high_b) = (band(ax, np.arange(200, 40_000, 400), group) for group in (0, 1))
    assert ((low_a > high_b) | (low_b > high_a)).mean() <= 0.05
    assert 0.85 <= ((low_a < 0.5) & (high_a > 0.5)).mean() < 1


def test_many_groups_become_rows(adata):
    adata.obs["group"] = np.arange(12) // 2
    axes = axes_of(scm.pl.locus(adata, WIDE, groupby="group"))
    expected = window_table(adata[10:], axes["mean"].lines[0].get_xdata())[0]["mean"]
    np.testing.assert_allclose(picture(axes["groups"])[5], expected)


def test_many_cells_are_averaged(adata, monkeypatch):
    each = pd.DataFrame(picture(axes_of(scm.pl.locus(adata, WIDE))["cells"]))
    monkeypatch.setattr("scmeth_ad.pl._locus.MAX_ROWS", 4)
    ax = axes_of(scm.pl.locus(adata, WIDE))["cells"]
    np.testing.assert_allclose(picture(ax), each.groupby(each.index // 3).mean())
    assert ax.get_ylim() == (11.5, -0.5)


def test_calls_are_drawn_when_zoomed_in(adata):
    axes = axes_of(scm.pl.locus(adata, ("2", 40_000, 46_000), groupby="cell_type"))
    sites = scm.get.sites(adata, "chr2:40000-46000")[cell_names(axes)]
    methylated, unmethylated = (sites.layers[name].toarray() for name in ("methylated", "unmethylated"))
    total = methylated + unmethylated
    rows, columns = np.nonzero(total)
    expected = zip(sites.var["start"].iloc[columns] + 0.5, rows, methylated[total > 0] / total[total > 0], strict=True)
    dots = axes["cells"].collections[-1]
    assert sorted(zip(*dots.get_offsets().T, dots.get_array(), strict=True)) == sorted(expected)
    assert axes_of(scm.pl.locus(adata, "chr2:40000-46000", calls=False))["cells"].images


def test_low_rates_outside_cpg():
    methylated = np.zeros((3, 400), dtype=int)
    methylated[0, ::100], methylated[1, ::50] = 1, 1
    var = pd.DataFrame({"chrom": "chr1", "start": np.arange(400) * 100, "end": np.arange(400) * 100 + 1})
    adata = scm.io.from_counts(methylated, 1 - methylated, var=var, context="CH")
    axes = axes_of(scm.pl.locus(adata, "chr1:5000-35000", size=10_000, step=10_000))
    np.testing.assert_allclose(picture(axes["cells"]), np.repeat([[0.01], [0.02], [0]], 4, axis=1))
    np.testing.assert_allclose(axes["mean"].lines[0].get_ydata(), 0.01)
    np.testing.assert_allclose(axes["variance"].lines[0].get_ydata(), 0.01**2)
    assert axes["cells"].images[0].get_clim() == (0, 0.02)
    assert axes["mean"].get_ylim()[1] < 0.03


def islands(starts):
    var = pd.DataFrame({"chrom": "chr1", "start": starts, "end": np.add(starts, 1)})
    return scm.io.from_counts(np.ones((3, len(var)), int), np.zeros((3, len(var)), int), var=var)


def test_the_view_zooms_to_the_calls_around_the_region():
    adata = islands([13_000, *range(20_000, 21_000, 50)])
    ax = axes_of(scm.pl.locus(adata, "chr1:20200-20700", flank=8000))["cells"]
    assert ax.get_xlim() == pytest.approx((19_950, 21_000), abs=20)
    assert ax.get_title("left").endswith("zoomed to the calls")
    assert len(ax.collections[1].get_offsets()) == 60
    whole = axes_of(scm.pl.locus(adata, "chr1:20200-20700", flank=8000, zoom=False))["cells"]
    assert whole.get_xlim() == (12_200, 28_700)
    assert not whole.images  # dots, as the windows would be mostly grey


def test_real_sparse_cells_fill_the_view(real_data):
    ax = axes_of(scm.pl.locus(scm.io.read(real_data / "smallwood2014"), "7:6132500-6133000", flank=8000))["cells"]
    assert np.ptp(ax.collections[1].get_offsets()[:, 0]) > 0.8 * np.ptp(ax.get_xlim())


def test_only_the_range_is_read(adata, monkeypatch):
    ranges, tiles = [], CallsInMemory.tiles
    monkeypatch.setattr(CallsInMemory, "tiles", lambda self, *keys: ranges.append(keys) or tiles(self, *keys))
    scm.pl.locus(adata, "chr1:20000-25000")
    assert 19_000 < np.min(ranges) < np.max(ranges) < 26_000


def test_regions_by_name(adata):
    whole = axes_of(scm.pl.locus(adata, "chr1"))["mean"].get_xlim()
    sites = scm.get.sites(adata, "chr1").var
    assert whole == (sites["start"].min(), sites["end"].max())
    table = pd.DataFrame({"chrom": "chr2", "start": [500, 60_000], "end": [2500, 62_000], "name": ["Sox2", "Nanog"]})
    assert axes_of(scm.pl.locus(adata, "NANOG", genes=table))["mean"].get_xlim() == (60_000, 62_000)
    scm.pp.region_counts(adata, table)
    ax = axes_of(scm.pl.locus(adata, "Sox2", flank=1000))["mean"]
    assert ax.get_xlim() == (0, 3500)
    assert [line[0, 0] for line in ax.collections[-1].get_segments()] == [500, 2500]


def test_genes_and_regions(adata, tmp_path):
    rows = [("gene", 40001, 50000, "+", "$A$"), ("exon", 40001, 41000, "+", "$A$"), ("exon", 49001, 50000, "+", "$A$")]
    rows += [("gene", 45001, 99000, "-", "B"), ("gene", 120001, 130000, "-", "Far")]
    lines = [f'2\tx\t{k}\t{a}\t{b}\t.\t{s}\t.\tgene_id "{n}"; gene_name "{n}";\n' for k, a, b, s, n in rows]
    (tmp_path / "genes.gtf").write_text("".join(lines))
    found = pd.DataFrame({"chrom": ["chr2", "chr1"], "start": [35_000, 35_000], "end": [36_000, 37_000]})
    figure = scm.pl.locus(adata, WIDE, genes=tmp_path / "genes.gtf", regions={"DMRs": found, "None": found[:0]})
    axes = axes_of(figure)

    def boxes(name):
        corners = [path.vertices for path in axes[f"track {name}"].collections[1].get_paths()]
        return [(box[:, 0].min(), box[:, 0].max(), round(box[:, 1].mean())) for box in corners]

    assert boxes("Genes") == [(40000, 41000, 0), (49000, 50000, 0), (45000, 99000, 1)]
    assert [text.get_text() for text in axes["track Genes"].texts] == [r"\$A\$", "B"]
    assert boxes("DMRs") == [(35000, 36000, 0)]
    assert boxes("None") == []


@pytest.mark.parametrize("region", ["chr1:900000-990000", "chr1:900000-900001"])
def test_a_region_without_calls_is_blank_and_reported(adata, region):
    with pytest.warns(UserWarning, match=r"no calls in chr1:900,000.*on chr1 end at 49,\d{3}\."):
        figure = scm.pl.locus(adata, region, groupby="cell_type")
    figure.canvas.draw()
    assert np.isnan(axes_of(figure)["mean"].lines[0].get_ydata()).all()


@pytest.mark.parametrize(
    ("region", "options", "message"),
    [
        ("Sox2", {}, "not the name of a chromosome"),
        ("chr9:1-100", {}, "names no chromosome"),
        ("chr1:500-100", {}, "end after it starts"),
        (WIDE, {"step": 1}, "Raise step"),
        (WIDE, {"flank": -1}, "flank"),
    ],
)
def test_mistakes_leave_no_figure(adata, region, options, message):
    with pytest.raises(ValueError, match=message):
        scm.pl.locus(adata, region, **options)
    assert not plt.get_fignums()


def test_two_calls_that_agree_leave_the_mean_uncertain():
    site = pd.DataFrame({"chrom": ["chr1"], "start": [500], "end": [501]})
    ax = axes_of(scm.pl.locus(scm.io.from_counts([[1], [1]], [[0], [0]], var=site), "chr1:0-1000"))["mean"]
    assert np.nanmin(ax.lines[0].get_ydata()) == 1
    assert band(ax, [510])[0] == pytest.approx(1 - 1.96 * np.sqrt(0.75 * 0.25 / 2), abs=1e-4)
