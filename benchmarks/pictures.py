"""Draw the manual's pictures and the notebooks' outputs again: `python benchmarks/pictures.py`.

The curve over coverage needs MethSCAn, and comes from `python benchmarks/embedding.py curve`.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import designs
import nbformat
from nbclient import NotebookClient

import scmeth_ad as scm

ROOT = Path(__file__).parents[1]
IMAGES = ROOT / "docs" / "images"


def overview() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, "-m", "scmeth_ad", "demo"], cwd=scratch, check=True)
        shutil.copyfile(Path(scratch, "scmeth_demo", "variable_regions.png"), IMAGES / "overview.png")


def clones() -> None:
    adata = designs.clones(0)
    scm.tl.copy_number(adata)
    scm.tl.lineage(adata)
    scm.pl.copy_number(adata, color=["clone", "batch"], show=False).savefig(IMAGES / "clones.png", dpi=130)


def notebook(file: Path) -> None:
    """Progress bars, and what would differ between machines, are left out."""
    cells = nbformat.read(file, as_version=4)
    metadata = dict(cells.metadata)
    with tempfile.TemporaryDirectory() as scratch:
        NotebookClient(cells, record_timing=False, store_widget_state=False).execute(cwd=scratch)
    for cell in cells.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if not _is_progress(output)]
    cells.metadata = metadata
    nbformat.write(cells, file)


def _is_progress(output: nbformat.NotebookNode) -> bool:
    return output.get("name") == "stderr" or any("widget" in kind for kind in output.get("data", ()))


if __name__ == "__main__":
    overview()
    clones()
    for path in sorted((ROOT / "notebooks").glob("*.ipynb")):
        notebook(path)
