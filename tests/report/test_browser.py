"""The page in headless Chromium, with names that look like code."""

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from scmeth_ad import report

pytestmark = pytest.mark.slow

FLAGS = [
    "--no-first-run",
    *(f"--disable-{part}" for part in ("gpu", "quic", "background-networking", "component-update", "sync")),
]
MODEL = "Bokeh.documents.map((doc) => doc.get_model_by_name('{}')).find(Boolean)"
PIXEL = f"""([x, y]) => {{
  const view = Bokeh.index.find_one({MODEL.format("embedding")}), box = view.el.getBoundingClientRect()
  return [box.x + view.frame.x_scale.compute(x), box.y + view.frame.y_scale.compute(y)]
}}"""


@pytest.fixture(scope="module")
def opened(results, loci, chromium, tmp_path_factory):
    file, events = tmp_path_factory.mktemp("report") / "report.html", []
    figures = {
        name: (report.pictures_of(plot, ["png"])["png"], text) for name, plot, text in report.draw_figures(results)
    }
    file.write_bytes(report.render(results, loci, figures, files={}, options={}, notes=[results.windows.obs_names[0]]))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        page = browser.new_context(offline=True, viewport={"width": 1100, "height": 900}).new_page()
        page.on("request", lambda request: request.url == file.as_uri() or events.append(request.url))
        page.on("console", lambda message: message.type == "error" and events.append(message.text))
        page.on("pageerror", lambda error: events.append(str(error)))
        page.on("dialog", lambda dialog: events.append(dialog.message) or dialog.dismiss())
        page.goto(file.as_uri())
        expect(page.get_by_text(": a marker of cluster")).to_be_visible(timeout=60_000)
        yield page, events
        browser.close()


@pytest.fixture
def page(opened):
    """Which asks the network for nothing, has no error and runs no name."""
    page, events = opened
    yield page
    assert events == [] and page.locator("img[src=x]").count() == 0


def value(page, name, path):
    return page.evaluate(f"{MODEL.format(name)}.{path}")


def test_cells_are_named_coloured_and_zoomed(page, results):
    names, obs = list(results.windows.obs_names), results.windows.obs
    assert value(page, "cells", "data.cell") == names
    expect(page.locator("#findings")).to_contain_text(obs["marker_type"].iloc[0])
    axes, colour = page.locator("select").all()
    for key in results.shown:
        colour.select_option(label=key)
    colour.select_option(label=results.color[0])
    assert value(page, "cells", "data.value") == list(obs[results.color[0]])
    colour.select_option(label="n_sites")
    axes.select_option(label="PC 1 and 2")
    share = 100 * results.regions.uns["pca"]["variance_ratio"][1]
    assert value(page, "embedding", "left[0].axis_label") == f"PC 2 ({share:.2g}% of variance)"

    points = results.components.scores[:, :2]
    cell = np.argmax(points[:, 0])
    page.locator("#cell-explorer").scroll_into_view_if_needed()
    page.wait_for_function(f"{MODEL.format('embedding')}.x_range.end > {points[cell, 0]}")
    page.wait_for_timeout(300)
    page.mouse.move(*page.evaluate(PIXEL, points[cell].tolist()))
    expect(page.get_by_text(names[cell], exact=True).locator("visible=true").last).to_be_in_viewport()
    expect(page.get_by_text(f"{obs['n_sites'].iloc[cell]:,}", exact=True).locator("visible=true")).to_be_visible()

    width, (x, y) = value(page, "embedding", "x_range.span"), page.evaluate(PIXEL, [0, 0])
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 60, y + 60, steps=4)
    page.mouse.up()
    page.wait_for_function(f"{MODEL.format('embedding')}.x_range.span < {width / 4}")


def test_markers_are_sorted_searched_and_shown(page, loci):
    rows, table = page.locator(".slick-row"), loci.table
    page.locator(".slick-header-column", has_text="width").click()
    narrowest = table[table["end"] - table["start"] == (table["end"] - table["start"]).min()]
    page.wait_for_timeout(300)
    first = min(rows.all(), key=lambda row: row.bounding_box()["y"]).inner_text()
    assert any(name in first for name in narrowest["name"])

    marker = table.iloc[7]
    page.get_by_placeholder("Search").fill(marker["nearest_gene"].partition("<")[0].upper())
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text(marker["nearest_gene"])
    rows.click()
    expect(page.get_by_text(f"{marker['name']}, near {marker['nearest_gene']}: a marker")).to_be_visible()
    for drawn, rates in zip(value(page, "curves", "data.ys"), loci.rates[7], strict=True):
        np.testing.assert_allclose(drawn, rates[np.isfinite(rates)], atol=6e-4)
    page.wait_for_function(
        f"Math.abs({MODEL.format('locus')}.x_range.start - {marker['start']}) < {40 * marker['step']}"
    )
    page.get_by_placeholder("Search").fill("cluster 2")
    page.wait_for_function(f"{MODEL.format('found')}.indices.length == {(table['group'] == '2').sum()}")
    page.get_by_placeholder("Search").fill("no such gene")
    expect(rows).to_have_count(0)


def test_positions_and_ranges_find_the_markers_that_overlap_them(page, loci):
    table = loci.table
    chrom, start, end = table[["chrom", "start", "end"]].iloc[0]
    for text, (first, stop) in {
        f"{chrom}:{start + 7}": (start + 7, start + 8),
        f"{chrom}:{end}": (end, end + 1),
        f"{chrom.removeprefix('chr')}:{end - 1:,}": (end - 1, end),
        f"{chrom}:1-{end + 200_000:,}": (1, end + 200_000),
        f"{chrom}:{start}-{end}": (start, end),
    }.items():
        rows = np.flatnonzero((table["chrom"] == chrom) & (table["start"] < stop) & (table["end"] > first))
        page.get_by_placeholder("Search").fill(text)
        page.wait_for_function(f"{MODEL.format('found')}.indices.join() == '{','.join(map(str, rows))}'")
