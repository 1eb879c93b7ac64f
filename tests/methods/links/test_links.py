import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.sparse import csr_matrix

import scmeth_ad as scm
from scmeth_ad._data.source import Source
from scmeth_ad._methods.embedding.entries import join_blocks, read_blocks
from scmeth_ad.datasets import Effect

EFFECTS = {
    **{f"link_{i}": Effect("cell", where="promoters", n=1, factor=0.05) for i in range(3)},
    "types": Effect("cell_type", where="promoters", n=5, factor=0.1),
}
DESIGN = {"n_types": 2, "chrom_sizes": (700_000, 700_000), "n_genes": 120, "n_regions": 0, "effects": EFFECTS}


@pytest.fixture(scope="module")
def study():
    adata, rng = scm.datasets.simulate(200, **DESIGN, coverage=0.4), np.random.default_rng(0)
    truth = adata.uns["truth"]
    logs = pd.DataFrame(0.0, adata.obs_names, list(truth["genes"]["name"]))
    for i in range(3):
        logs[truth[f"link_{i}"]["gene"].item()] += 4 * adata.obs[f"link_{i}_weight"] - 2
    for gene, group in truth["types"][["gene", "group"]].to_numpy():
        logs[gene] += 2 * (adata.obs["cell_type"] == group)
    counts = rng.poisson(np.exp(logs + rng.normal(1, 0.5, (200, 1)) + rng.normal(0, 1, 120)))
    scm.pp.region_counts(adata, truth["promoters"])
    rna = AnnData(csr_matrix(counts), obs=adata.obs[[]], var=pd.DataFrame(index=logs.columns))
    return adata, rna[rng.permutation(200)[:190]].copy(), truth["genes"]


def called(links):
    return {tuple(pair) for pair in links.loc[links["qvalue"] < 0.05, ["region", "gene"]].to_numpy()}


def test_planted_links_come_first_and_types_are_allowed_for(study):
    truth = study[0].uns["truth"]
    planted = {(gene := truth[f"link_{i}"]["gene"].item(), gene) for i in range(3)}
    links = scm.tl.link_expression(*study, covariates="cell_type")
    assert called(links) == planted
    assert (links["correlation"][:3] < -0.3).all()
    assert (links["tss_distance"][:3] == 0).all()
    assert len(called(scm.tl.link_expression(*study)) & {(gene, gene) for gene in truth["types"]["gene"]}) >= 8


def test_shuffled_cells_give_no_call(study):
    adata, rna, genes = study
    links = scm.tl.link_expression(adata, AnnData(rna.X[::-1], obs=rna.obs, var=rna.var), genes)
    assert not called(links)
    assert 0.02 < (links["pvalue"] < 0.05).mean() < 0.06


def test_against_plain_least_squares(study):
    adata, rna, genes = study
    links = scm.tl.link_expression(*study, covariates=["cell_type", "n_sites"], max_distance=20_000)
    near = adata.var.merge(genes, on="chrom").query("start_y - end_x <= 20_000 and start_x - end_y <= 20_000")
    assert sorted(zip(links["region"], links["gene"], strict=True)) == sorted(
        map(tuple, near[["name_x", "name_y"]].values)
    )
    source, rows = Source.of_variables(adata, 1), adata.obs_names.get_indexer(rna.obs_names)
    blocks = list(read_blocks(source.calls, source.model, source.regions(np.arange(120)), n_jobs=1))
    entries, counts, obs = join_blocks(blocks, 120).toarray()[rows], rna.to_df(), adata.obs.iloc[rows]
    depth, levels = counts.sum(axis=1).to_numpy(), source.model.cells.global_levels[rows]
    design = np.column_stack([depth**0, np.log(depth), levels, obs["n_sites"], obs["cell_type"].cat.codes])
    for link in links[::40].itertuples():
        entry = entries[:, adata.var_names.get_loc(link.region)]
        both = np.column_stack([entry.real, np.log1p(counts[link.gene] / depth * np.median(depth))])
        roots, n = np.sqrt(entry.imag)[:, None], (entry.imag > 0).sum()
        y, x = (roots * (both - design @ np.linalg.lstsq(roots * design, roots * both)[0])).T
        score = x @ y * np.sqrt((n - 5) / max(x @ x * (y @ y), n * ((x * y) ** 2).sum()))
        expected = n, x @ y / np.sqrt(x @ x * (y @ y)), score
        assert (link.n_cells, link.correlation, link.score) == pytest.approx(expected, abs=1e-4)


def test_a_store_gives_the_same(study, tmp_path, tiny_chunks):
    adata, rna, genes = study[0][:30].copy(), *study[1:]
    adata.obs["cell"] = adata.obs_names
    stored = scm.io.read(
        scm.io.write_coverage(adata, tmp_path / "c", groupby="cell"), store=tmp_path / "s", progress=False
    )
    scm.pp.region_counts(stored, adata.var)
    first, second = (scm.tl.link_expression(x, rna, genes, max_distance=0) for x in (adata, stored))
    pd.testing.assert_frame_equal(first, second, atol=1e-5)


def test_what_does_not_match_is_named(study):
    adata, rna, genes = study
    with pytest.raises(ValueError, match=r"No cell is in both.*cell_000.*rna has x"):
        scm.tl.link_expression(adata, AnnData(rna.to_df().rename(index="x{}".format)), genes)
    with pytest.raises(ValueError, match="No gene of the table is in rna"):
        scm.tl.link_expression(adata, AnnData(rna.to_df().add_prefix("x")), genes)
    with pytest.raises(ValueError, match="have no names"):
        scm.tl.link_expression(adata, rna, genes.drop(columns="name").reset_index(drop=True))
    with pytest.raises(ValueError, match="No pair has 10 cells"):
        scm.tl.link_expression(adata, rna[:8], genes)
    with pytest.raises(KeyError, match="no 'counts'"):
        scm.tl.link_expression(adata, rna, genes, layer="counts")


def test_the_figure_shows_the_tested_cells(study):
    best = scm.tl.link_expression(*study).iloc[0]
    ax = scm.pl.link(*study[:2], best, color="cell_type", show=False)
    points = np.asarray(ax.collections[0].get_offsets())
    assert len(points) == best["n_cells"]
    assert np.corrcoef(points.T)[0, 1] < -0.3
    assert best["gene"] in ax.get_xlabel()
    plt.close("all")
    with pytest.raises(KeyError, match="no gene 'Sst'"):
        scm.pl.link(*study[:2], (best["region"], "Sst"))
