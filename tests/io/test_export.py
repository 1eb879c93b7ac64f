import gzip
import shutil
import subprocess

import numpy as np
import pandas as pd
import plain
import pybigtools
import pyBigWig
import pytest
from distributed import Client

import scmeth_ad as scm
from scmeth_ad.io._export import bigwig, bigwig_file
from scmeth_ad.io._export import pooled as writers

LABELS = ["L2/3 IT", "L2_3_IT", "../l2 3 it", None]
CALLS = plain.random_calls(5)


def labelled(folder, **options):
    adata = plain.read_cells(CALLS, folder / "cells", **options)
    scm.io.add_sample_sheet(adata, pd.DataFrame({"rna": LABELS * 3}, adata.obs_names))
    return adata


@pytest.fixture(params=["memory", "store"])
def anywhere(request, tmp_path, tiny_chunks):
    return labelled(tmp_path, store=tmp_path / "store" if request.param == "store" else None)


@pytest.fixture
def adata(tmp_path):
    return labelled(tmp_path)


def pooled(adata, group, unit="reads", bin_size=1):
    calls = CALLS[CALLS["cell"].isin(adata.obs_names[adata.obs["rna"] == group])]
    if unit == "sites":
        calls = calls.assign(m=1 * (calls["m"] > calls["u"]), u=1 * (calls["u"] > calls["m"])).query("m + u > 0")
    sums = calls.assign(pos=calls["pos"] // bin_size * bin_size, n=1).groupby(["chrom", "pos"])[["m", "u", "n"]].sum()
    return {site: tuple(row) for site, row in zip(sums.index, sums.to_numpy().tolist(), strict=True)}


@pytest.mark.parametrize(("unit", "region"), [("reads", None), ("sites", "2:600-3000")])
def test_pseudobulk_by_site(anywhere, unit, region):
    bulk = scm.get.pseudobulk(anywhere, "rna", unit=unit, region=region)
    assert bulk.obs["n_cells"].to_dict() == dict.fromkeys(LABELS[:3], 3)
    sums = np.stack([*plain.counts(bulk), plain.dense(bulk.layers["n_cells"])], axis=-1)
    assert sums[..., 2].any(axis=0).all()
    for group, rows in zip(bulk.obs_names, sums.tolist(), strict=True):
        sites = zip(bulk.var["chrom"], bulk.var["start"], rows, strict=True)
        expected = pooled(anywhere, group, unit)
        if region:
            expected = {site: row for site, row in expected.items() if site[0] == "chr2" and 600 <= site[1] < 3000}
        assert {(chrom, start): tuple(row) for chrom, start, row in sites if row[2]} == expected


def test_pseudobulk_by_region(anywhere, tmp_path):
    scm.pp.window_counts(anywhere, size=300, step=200)
    m, u = plain.counts(anywhere)
    member = np.array([anywhere.obs["rna"] == group for group in sorted(LABELS[:3])], dtype=int)
    for source in (anywhere, scm.io.from_counts(m, u, obs=anywhere.obs)):
        bulk = scm.get.pseudobulk(source, "rna")
        np.testing.assert_array_equal(plain.counts(bulk), [member @ m, member @ u])
        np.testing.assert_array_equal(plain.dense(bulk.layers["n_cells"]), member @ (m + u > 0))
        total = member @ (m + u)
        np.testing.assert_allclose(bulk.X, member @ m / np.where(total, total, np.nan), rtol=1e-6)
        bulk.write_h5ad(tmp_path / "bulk.h5ad")
    assert plain.counts(scm.get.pseudobulk(anywhere))[0].tolist() == [m.sum(axis=0).tolist()]
    with pytest.raises(ValueError, match="as they were counted"):
        scm.get.pseudobulk(anywhere, "rna", unit="sites")


@pytest.mark.parametrize("unit", ["reads", "sites"])
def test_coverage_files(anywhere, tmp_path, unit):
    files = scm.io.write_coverage(anywhere, tmp_path / "out/new", groupby="rna", unit=unit)
    assert set((tmp_path / "out/new").iterdir()) == set(files.values())
    assert files["L2_3_IT"].name == "rna_L2_3_IT.cov.gz"
    assert len({path.name.lower() for path in files.values()}) == 3
    for group, path in files.items():
        rows = pd.read_csv(path, sep="\t", names=["chrom", "first", "last", "percent", "m", "u"])
        found = {(row.chrom, row.last - 1): (row.m, row.u) for row in rows.itertuples() if row.first == row.last}
        assert found == {site: sums[:2] for site, sums in pooled(anywhere, group, unit).items()}
        np.testing.assert_allclose(rows["percent"], 100 * rows["m"] / (rows["m"] + rows["u"]), atol=1e-5)
    assert scm.io.read(files, progress=False).obs["n_sites"].tolist() == [len(pooled(anywhere, g, unit)) for g in files]


def track(path):
    with pyBigWig.open(str(path)) as file:
        return file.chroms(), {(c, start, end): x for c in file.chroms() for start, end, x in file.intervals(c) or ()}


@pytest.mark.parametrize(
    ("bin_size", "min_coverage", "value"), [(1, 1, "rate"), (5000, 1, "rate"), (70, 3, "coverage")]
)
def test_tracks_read_back(anywhere, tmp_path, bin_size, min_coverage, value):
    options = {"bin_size": bin_size, "min_coverage": min_coverage, "value": value}
    files = scm.io.write_bigwig(anywhere, tmp_path / "out", groupby="rna", **options)
    assert len(files) == 3
    for group, path in files.items():
        expected = {
            (chrom, start, start + bin_size): m / (m + u) if value == "rate" else m + u
            for (chrom, start), (m, u, _) in pooled(anywhere, group, bin_size=bin_size).items()
            if m + u >= min_coverage
        }
        assert track(path)[1] == pytest.approx(expected)


@pytest.mark.parametrize(("bin_size", "piece_bins"), [(1, 100), (300, 2000)])
def test_zoom_levels_sum_up_the_values(tmp_path, monkeypatch, bin_size, piece_bins):
    monkeypatch.setattr(bigwig, "PIECE_BINS", piece_bins)
    monkeypatch.setattr(bigwig_file, "_BLOCK_ITEMS", 40)
    monkeypatch.setattr(bigwig_file, "_NODE_ITEMS", 3)
    rng = np.random.default_rng(0)
    positions = np.cumsum(rng.integers(2, 400, 600)) + 2**24 - 50_000
    rows = (f"chr{c} {p} {rng.integers(4)} {rng.integers(1, 3)}\n" for c in range(1, 12) for p in positions)
    (tmp_path / "a.txt").write_text("".join(rows))
    adata = scm.io.read(tmp_path / "a.txt", format="methylated_unmethylated", progress=False)
    path = str(scm.io.write_bigwig(adata, tmp_path, bin_size=bin_size)["all_cells"])
    with pybigtools.open(path) as file, pyBigWig.open(path) as other:
        assert len(file.zooms()) > 3
        assert len(file.chroms()) == 11
        for chrom in file.chroms():
            starts, ends, values = np.array(list(file.records(chrom))).T
            assert starts.tolist() == np.unique((positions - 1) // bin_size * bin_size).tolist()
            np.testing.assert_array_equal(other.intervals(chrom), np.c_[starts, ends, values])
            assert other.stats(chrom) == pytest.approx([values.mean()], rel=1e-5)
            for width in file.zooms():
                records = list(file.zoom_records(width, chrom))
                assert sum(record["bases_covered"] for *_, record in records) == bin_size * len(values)
                for start, end, record in records:
                    inside = values[(starts >= start) & (ends <= end)]
                    sums = [bin_size * (inside**power).sum() for power in range(3)]
                    found = [record[name] for name in ("bases_covered", "sum", "sum_squares", "min_val", "max_val")]
                    assert found == pytest.approx([*sums, inside.min(), inside.max()], rel=1e-5)
        assert file.info()["summary"]["basesCovered"] == 11 * bin_size * len(values)


def test_tracks_follow_given_chromosomes(adata, tmp_path):
    (tmp_path / "sizes").write_text("2\t6500\n1\t6100\n")
    with pytest.warns(UserWarning, match="leave out chr10"):
        files = scm.io.write_bigwig(adata, tmp_path, bin_size=4000, chrom_sizes=tmp_path / "sizes")
    sizes, values = track(files["all_cells"])
    assert sizes == {"1": 6100, "2": 6500}
    assert list(values) == [("1", 0, 4000), ("1", 4000, 6100), ("2", 0, 4000), ("2", 4000, 6500)]
    with pytest.raises(ValueError, match="past its length of 100"):
        scm.io.write_bigwig(adata, tmp_path, chrom_sizes={"chr1": 100})


def test_a_group_without_calls(tmp_path):
    (plain.write_cells(CALLS, tmp_path / "cells") / "empty.cov").touch()
    with pytest.warns(UserWarning, match="empty"):
        adata = scm.io.read(tmp_path / "cells", progress=False)
    adata.obs["kind"] = np.where(adata.obs["n_sites"] > 0, "full", "none")
    with pytest.warns(UserWarning, match="No track was written for none"):
        assert list(scm.io.write_bigwig(adata, tmp_path / "out", groupby="kind")) == ["full"]
    assert not gzip.decompress(scm.io.write_coverage(adata, tmp_path / "out", groupby="kind")["none"].read_bytes())
    assert np.isnan(scm.get.pseudobulk(adata, "kind")["none"].X).all()


@pytest.mark.parametrize(("write", "kernel"), [("write_bigwig", "bin_stripe"), ("write_coverage", "pool_stripe")])
def test_a_failure_leaves_every_file_as_it_was(adata, tmp_path, tiny_chunks, monkeypatch, write, kernel):
    getattr(scm.io, write)(adata, tmp_path / "out", groupby="rna", unit="sites")
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    real, starts = getattr(writers, kernel), []

    def fail_within_the_second_group(*arguments):
        starts.append(arguments[-1].start)
        if starts.count(0) == 2 and starts[-1] > 0:
            raise OSError("unreadable")
        return real(*arguments)

    monkeypatch.setattr(writers, kernel, fail_within_the_second_group)
    with pytest.raises(OSError, match="unreadable"):
        getattr(scm.io, write)(adata, tmp_path / "out", groupby="rna", n_jobs=1)
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


def names_in(folder):
    return {path.name for path in folder.iterdir()}


@pytest.mark.parametrize(("write", "suffix"), [(scm.io.write_bigwig, ".bw"), (scm.io.write_coverage, ".cov.gz")])
def test_rewriting_removes_the_files_of_groups_that_are_gone_and_no_others(adata, tmp_path, write, suffix):
    out = tmp_path / "out"
    adata.obs["k"], adata.obs["k_fine"] = list("abcd") * 3, list("ab") * 6
    write(adata, out, groupby="k_fine")
    scm.io.write_bigwig(adata, out, groupby="k", value="coverage")
    (out / f"k_mine{suffix}").write_text("of another program")
    others = names_in(out)
    shutil.copy(write(adata, out, groupby="k")["d"], out / f"k_d_old{suffix}")
    others.add(f"k_d_old{suffix}")

    write(adata[adata.obs["k"] != "d"], out, groupby="k")
    assert names_in(out) - others == {f"k_{group}{suffix}" for group in "abc"}
    renamed = adata[adata.obs["k"] != "d"].copy()
    renamed.obs["k"] = "all"
    write(renamed, out, groupby="k")
    assert names_in(out) == others | {f"k_all{suffix}"}


def test_groups_may_be_written_one_at_a_time(adata, tmp_path):
    for group in LABELS[:1] + LABELS[2:3]:
        scm.io.write_coverage(adata[adata.obs["rna"] == group], tmp_path / "out", groupby="rna")
    assert len(names_in(tmp_path / "out")) == 2


def test_a_group_that_has_no_values_loses_its_old_track(adata, tmp_path):
    adata.obs["k"] = ["few"] + ["many"] * 11
    scm.io.write_bigwig(adata, tmp_path / "out", groupby="k")
    most = int(adata.obs[["n_methylated", "n_unmethylated"]].iloc[0].sum())
    with pytest.warns(UserWarning, match="No track was written for few"):
        scm.io.write_bigwig(adata, tmp_path / "out", groupby="k", bin_size=10**6, min_coverage=most + 1)
    assert names_in(tmp_path / "out") == {"k_many.bw"}


DMRS = pd.DataFrame(
    {"chrom": ["chr10", "chr2"], "start": [1e5, 0], "end": [2e5, 7], "group": ["a\tb", None], "q": [1e-30, np.nan]}
)


def test_bed_from_a_table(tmp_path):
    path = tmp_path / "dmrs.bed"
    scm.io.write_bed(DMRS, path)
    assert path.read_text() == "chr10\t100000\t200000\tchr10:100000-200000\nchr2\t0\t7\tchr2:0-7\n"
    scm.io.write_bed(DMRS.assign(name=["x y", "z"]), path, columns=["group", "q"], sort=True)
    assert path.read_text() == "chr2\t0\t7\tz\t0\t.\t.\t.\nchr10\t100000\t200000\tx_y\t0\t.\ta_b\t1e-30\n"
    scm.io.write_bed(DMRS[:0], path, sort=True)
    assert path.read_text() == ""


def test_bed_from_variables(adata, tmp_path):
    with pytest.raises(ValueError, match="window_counts"):
        scm.io.write_bed(adata, tmp_path / "a.bed")
    scm.pp.region_counts(adata, DMRS.assign(name="x", strand=["+", "-"]))
    adata.var["second"] = [False, True]
    scm.io.write_bed(adata, tmp_path / "a.bed.gz", mask_var="second")
    assert gzip.decompress((tmp_path / "a.bed.gz").read_bytes()) == b"chr2\t0\t7\tx-1\t0\t-\n"
    scm.io.write_bed(adata, tmp_path / "a.bed", mask_var=[False, False])
    assert (tmp_path / "a.bed").read_text() == ""


@pytest.mark.skipif(not shutil.which("bedtools"), reason="bedtools is not installed")
def test_bedtools_reads_the_bed(adata, tmp_path):
    scm.pp.window_counts(adata)
    scm.io.write_bed(adata, tmp_path / "a.bed")
    merged = subprocess.check_output(
        ["bedtools", "merge", "-i", tmp_path / "a.bed", "-c", "4", "-o", "count"], text=True
    )
    spans = adata.var.groupby("chrom", observed=True).agg(start=("start", "min"), end=("end", "max"), n=("end", "size"))
    assert merged == spans.to_csv(sep="\t", header=False)


@pytest.mark.slow
def test_a_cluster_gives_the_same(tmp_path, tiny_chunks):
    adata = labelled(tmp_path, store=tmp_path / "store")

    def results():
        counted = scm.pp.region_counts(adata, DMRS.assign(start=0, end=900), copy=True)
        files = [write(adata, tmp_path / "out")["all_cells"] for write in (scm.io.write_coverage, scm.io.write_bigwig)]
        return [
            scm.tl.profile(adata, counted.var, copy=True).obsm["profile"],
            scm.tl.enrichment(adata, {"a": counted.var}, regions=counted.var).to_numpy(),
            scm.get.pseudobulk(counted, "rna").X,
            scm.get.pseudobulk(adata, region="chr2").X,
            files[0].read_bytes(),
            track(files[1]),
        ]

    expected = results()
    with Client(
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        n_workers=1,
        threads_per_worker=2,
        dashboard_address="127.0.0.1:0",
    ):
        np.testing.assert_equal(results(), expected)
