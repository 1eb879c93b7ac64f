"""The pieces that all figures share."""

import io

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from figure_parts import colliding_ticks
from matplotlib.colors import to_hex
from scipy.cluster import hierarchy

from scmeth_ad.pl import _colors, _heatmap, _keys, _style


def cells_with(**columns):
    obs = pd.DataFrame(columns)
    return AnnData(obs=obs.set_axis(obs.index.astype(str)))


@pytest.mark.parametrize(
    ("backend", "show", "shown", "returned"),
    [
        ("agg", None, False, True),
        ("agg", True, False, False),
        ("module://matplotlib_inline.backend_inline", None, True, False),
        ("QtAgg", None, True, False),
        ("QtAgg", False, False, True),
    ],
)
def test_show(monkeypatch, backend, show, shown, returned):
    ax, showings = _style.panel(None), []
    monkeypatch.setattr(matplotlib, "get_backend", lambda: backend)
    monkeypatch.setattr(plt, "show", lambda: showings.append(1))
    assert _style.finish(ax, show) is (ax if returned else None)
    assert bool(showings) == shown


def test_users_text_stays_text():
    ax = _style.panel(None)
    _style.label(ax, title=r"$\nonsense$")
    _style.legend(ax, {"_hidden": "red", "$5 or $6": "blue"})
    _style.name_ticks(ax, "x", [r"a\$b$", "$x^2$"])
    svg = io.StringIO()
    ax.figure.savefig(svg, format="svg")
    for text in (r"$\nonsense$", "_hidden", "$5 or $6", r"a\$b$", "$x^2$"):
        assert f">{text}</text>" in svg.getvalue()


def test_a_pdf_has_editable_text_and_its_many_points_as_pixels(tmp_path):
    ax = _style.panel(None)
    ax.scatter(*np.random.default_rng(0).normal(size=(2, 20_000)), **_style.point_style(20_000))
    plt.savefig(tmp_path / "points.pdf")
    content = (tmp_path / "points.pdf").read_bytes()
    assert b"/FontFile2" in content and b"/Type3" not in content
    assert b"/Image" in content and len(content) < 200_000


def test_ticks_of_colour_bars_keep_apart():
    limits = [(0, 0.015), (0.99512, 0.99578), (123_456, 123_999), (-0.0013, 0.0021), (1e-6, 9e-6), (0.21, 0.39)]
    keys = [_colors.Annotation("x", np.empty(0), scale=plt.cm.ScalarMappable(plt.Normalize(*ends))) for ends in limits]
    ax = _style.panel(None)
    _keys.draw_keys(ax, keys, inches=3)
    ax.figure.draw_without_rendering()
    assert not colliding_ticks(ax.figure)
    for bar, (low, high) in zip(ax.child_axes, limits, strict=True):
        assert len(bar.get_xticks()) > 1 and low <= bar.get_xticks().min() < bar.get_xticks().max() <= high


def test_names_thin_out_or_vanish():
    ax, names = _style.panel(None), [f"n{number}" for number in range(100)]
    _style.name_ticks(ax, "y", names, inches=2)
    assert not len(ax.get_yticks())
    _style.name_ticks(ax, "y", names, inches=2, thin=True)
    assert [text.get_text() for text in ax.get_yticklabels()] == names[::4]


def test_a_long_legend_counts_the_rest():
    texts = _style.legend(_style.panel(None), dict.fromkeys(range(100), "red")).get_texts()
    assert [text.get_text() for text in texts] == [*map(str, range(39)), "and 61 more"]


def test_colours_follow_scanpys_and_missing_labels_are_grey():
    adata = cells_with(kind=pd.Categorical(["c", None, "a"], ["a", "unused", "c"]), level=[1.0, np.nan, 3.0])
    adata.uns["kind_colors"] = ["red", "green", "blue"]
    kind, level = _colors.annotations(adata, ["kind", "level"])
    assert [to_hex(color) for color in kind.colors] == ["#0000ff", _colors.GAP, "#ff0000"]
    assert list(kind.categories) == ["a", "c"]
    assert [to_hex(color) for color in level.colors] == ["#440154", _colors.GAP, "#fde725"]


def test_bars_and_many_categories_get_distinct_colours():
    first, second = _colors.annotations(cells_with(a=["x", "y"], b=[True, False]), ["a", "b"])
    assert len({*first.categories.values(), *second.categories.values()}) == 4
    assert len(set(_colors.palette(60))) == 60


def test_pooling_ignores_gaps():
    values = np.array([[0.2, np.nan], [np.nan, np.nan], [0.4, 1], [0.8, 0]])
    np.testing.assert_allclose(_heatmap.pool_neighbours(values, 0, 2), [[0.2, np.nan], [0.6, 0.5]])


def test_a_tree_is_drawn_as_scipy_draws_it():
    tree = hierarchy.linkage(np.random.default_rng(0).random((30, 3)), "average")
    ax = _style.panel(None)
    _heatmap.draw_tree(ax, tree, "top")
    drawn = np.array(ax.collections[0].get_segments())
    theirs = hierarchy.dendrogram(tree, no_plot=True)
    expected = np.stack([(np.array(theirs["icoord"]) - 5) / 10, theirs["dcoord"]], axis=-1)
    np.testing.assert_allclose(drawn, expected[np.argsort(expected[:, 1, 1])])


def test_a_tree_deeper_than_pythons_stack():
    ax = _style.panel(None)
    _heatmap.draw_tree(ax, hierarchy.linkage(np.arange(1200.0)[:, None] ** 2, "single"), "left")
    assert len(ax.collections[0].get_segments()) == 1199
    assert ax.collections[0].get_rasterized()
