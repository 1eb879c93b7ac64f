"""A store: a Zarr group with volumes of cells, and the list of the cells that finished imports have added.

A volume is written under `incoming/` and then renamed into `batches/`, so it is there whole or not at all. Its cells
belong to the store only once their import has finished; until then they serve to resume it.
"""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from .volume import Volume, open_volume

FORMAT_VERSION = 2
VOLUMES = "batches"  # the name that format 1 gave the folder
INCOMING = "incoming"
_ATTRIBUTE = "scmeth_ad_calls"


@dataclass
class Manifest:
    """What a store says of itself."""

    options: dict[str, str]
    cells: list[int] = field(default_factory=list)
    importing: bool = True
    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, store: Path) -> "Manifest":
        if not store.exists():
            raise FileNotFoundError(
                f"There is no store at {store}. If it has moved, point the AnnData at it with "
                "scm.io.attach(adata, new_path)."
            )
        try:
            found = zarr.open_group(store, mode="r", zarr_format=3, use_consolidated=False).attrs[_ATTRIBUTE]
            version = int(found["format_version"])
            manifest = cls(**found) if version <= FORMAT_VERSION else None
        except (FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError) as error:
            if is_store(store):
                raise ValueError(
                    f"{store / 'zarr.json'}, which lists the store's cells, is lost or damaged. Copy it again. Or "
                    "delete what is left of it, and run the import again with the same options."
                ) from error
            raise ValueError(
                f"{store} is not a store of calls, and is left as it is. "
                "Name a store that scm.io.read(..., store=) made, or a new folder for one."
            ) from error
        if manifest is None:
            raise ValueError(
                f"The store {store} has format version {version}, and this scmeth_ad reads up to "
                f"{FORMAT_VERSION}. Upgrade scmeth_ad."
            )
        if any(volume.options not in (None, manifest.options) for volume in list_volumes(store)):
            raise OSError(
                f"The store {store} is damaged: it holds volumes that were read with other options than its "
                "zarr.json gives. Copy it again, or read the files into a new store."
            )
        return manifest

    @staticmethod
    def exists(store: Path) -> bool:
        return (store / "zarr.json").exists()

    def write(self, store: Path) -> None:
        """Replace the manifest, in one step."""
        attributes = {_ATTRIBUTE: asdict(self)}
        if self.exists(store):
            zarr.open_group(store, mode="r+", zarr_format=3).update_attributes(attributes)
        else:
            zarr.create_group(store, zarr_format=3, attributes=attributes)


def store_path(path: str | os.PathLike[str]) -> Path:
    """The absolute path, which still holds after a change of directory and on a cluster's workers."""
    return Path(path).expanduser().resolve()


def is_store(path: Path) -> bool:
    """Whether a path has a Zarr group of volumes, as no folder of call files has. Its manifest may be lost."""
    return (path / VOLUMES / "zarr.json").is_file() or ((path / "zarr.json").is_file() and (path / VOLUMES).is_dir())


def list_volumes(store: Path) -> list[Volume]:
    """Every whole volume, of finished imports or not."""
    return [open_volume(str(metadata.parent)) for metadata in sorted(store.glob(f"{VOLUMES}/*/zarr.json"))]


def describe_cells(store: Path) -> dict[int, dict[str, Any]]:
    """The name, id, stamp and metrics of each cell in a volume, by id."""
    return {cell["id"]: cell for volume in list_volumes(store) for cell in volume.cells}


def metrics_of(cell: dict[str, Any]) -> dict[str, float]:
    """A described cell's columns for `.obs`."""
    return {name: np.nan if value is None else value for name, value in cell["metrics"].items()}
