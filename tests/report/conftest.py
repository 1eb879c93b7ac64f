import click
import pandas as pd
import pytest

import scmeth_ad as scm
from scmeth_ad import report
from scmeth_ad.cli._analysis import Given, Settings, analyse

HOSTILE = """</script><img src=x onerror="alert(1)">$$^$$ $& @cell {{7*7}} <!--"""


@pytest.fixture(scope="session")
def analysed():
    def run(adata, context="CG", sheet=None, **options):
        sheet = adata.obs[[]] if sheet is None else sheet
        adata.obs = adata.obs[["n_sites", "n_methylated", "n_unmethylated", "mean_methylation"]]
        with click.Context(click.Command("run")):
            return analyse({context: adata}, sheet, Given(), Settings(color=tuple(sheet), **options))

    return run


@pytest.fixture(scope="session")
def results(analysed):
    """Three types that differ in short regions. Cells, types, genes and a column have names that look like code."""
    adata = scm.datasets.simulate()
    adata.obs_names = [f"{number}{HOSTILE}" for number in range(adata.n_obs)]
    types = adata.obs["cell_type"].cat.rename_categories(lambda name: name + HOSTILE)
    found = analysed(adata, sheet=pd.DataFrame({"$$<b>type$$": types}))
    found.windows.obs["marker_type"] = found.regions.obs["marker_type"] = types
    found.found.append("marker_type")
    found.markers["nearest_gene"] = [f"Gene{number}x{HOSTILE}" for number in range(len(found.markers))]
    report.fix_colors(found)
    return found


@pytest.fixture(scope="session")
def loci(results):
    return report.marker_loci(results)
