"""`scmeth diff`."""

from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from .. import io, pl, report, tl
from .._data.selection import holds_labels
from ._checks import Genes, check_columns
from ._commands import FIGURE_FORMATS
from ._console import say
from ._folder import result_folder


def compare_groups(
    *,
    h5ad: Path,
    groupby: str,
    out: Path,
    overwrite: bool,
    sample_sheet: Path | None,
    genes: Path | None,
    max_qvalue: float,
    figure_format: str,
    **options: Any,
) -> None:
    """Write the regions in which groups differ, or that follow a number."""
    outputs = ["dmrs.tsv", "dmrs.bed", *(f"volcano.{kind}" for kind in FIGURE_FORMATS)]
    with result_folder(out, outputs, overwrite=overwrite, inputs=[h5ad, sample_sheet, genes]) as folder:
        features = None if genes is None else Genes.read(genes)
        adata = io.read_h5ad(h5ad, n_jobs=options["n_jobs"])
        if sample_sheet is not None:
            io.add_sample_sheet(adata, sample_sheet)
        named = {"--groupby": groupby, "--sample-key": options["sample_key"]}
        listed = {"--batch-key": options["batch_key"], "--covariate": options["covariates"]}
        check_columns([*named.items(), *((name, key) for name in listed for key in listed[name])], adata.obs.columns)
        if features is not None:
            features.check(adata)
        dmrs = _test(adata, groupby, **{name: value for name, value in options.items() if value is not None})
        if features is not None:
            tl.annotate(dmrs, features.table)
        called = dmrs[dmrs["qvalue"] < max_qvalue]
        folder.write_table(dmrs, "dmrs.tsv")
        io.write_bed(called.assign(name=called.get("group", groupby)), folder.path("dmrs.bed"))
        if len(dmrs):
            pictures = report.pictures_of(pl.volcano(dmrs, alpha=max_qvalue, show=False), [figure_format])
            folder.path(f"volcano.{figure_format}").write_bytes(pictures[figure_format])
    say(
        f"{len(called):,} regions have q < {max_qvalue:g}. They are in {out / 'dmrs.bed'}; dmrs.tsv has all candidates."
    )


def _test(adata: AnnData, key: str, *, reference: tuple, trend: bool, smooth: bool, **options: Any) -> pd.DataFrame:
    if not (trend or smooth) and ("group" in options or holds_labels(adata, key)):
        say(f"Comparing the groups of {key!r} among {adata.n_obs:,} cells")
        return tl.find_dmrs(adata, key, reference=reference[0] if len(reference) == 1 else reference or None, **options)
    if "group" in options or reference:
        raise ValueError(f"A trend along {key!r} takes no --group or --reference. To compare two values, give both.")
    say(f"Looking for trends along {key!r} among {adata.n_obs:,} cells")
    return tl.find_trends(adata, key, smooth=smooth, **options)
