"""A session file that opens tracks in IGV."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from ..._support.files import FilePath, written_whole

_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def write_igv_session(
    tracks: Mapping[str, FilePath],
    path: FilePath,
    *,
    genome: str | None = None,
    locus: str | None = None,
    colors: Mapping[str, str] | None = None,
    vmax: float | None = 1,
) -> None:
    """Write a session for the desktop genome browser IGV. It names the files by relative paths, so they move together.

    Parameters
    ----------
    tracks
        The file of each track by its name: what :func:`write_bigwig` returns, and any BED files.
    path
        The XML file to write or replace.
    genome
        IGV's name of the assembly, such as `"mm10"`. By default IGV keeps the one that it has open.
    locus
        Where IGV opens: a gene, or 1-based coordinates such as `"chr1:1001-2000"`.
    colors
        Colours like `"#0072b2"`, by the tracks' names.
    vmax
        The top of the scale that all bigWig tracks share. With None, each has its own, as suits coverage.

    Examples
    --------
    >>> tracks = scm.io.write_bigwig(scm.datasets.simulate(), "tracks", groupby="cell_type", bin_size=500)
    >>> scm.io.write_igv_session(tracks, "session.xml", genome="mm10")
    """
    folder = Path(path).expanduser().resolve().parent
    session = ElementTree.Element("Session", _attributes(version="8", genome=genome, locus=locus))
    resources = ElementTree.SubElement(session, "Resources")
    for name, track in tracks.items():
        file, color = Path(track).expanduser().resolve(), (colors or {}).get(name)
        if color is not None and not re.fullmatch("#[0-9a-fA-F]{6}", color):
            raise ValueError(f"The colour of {name!r} must be written like '#0072b2', not {color!r}.")
        scaled = vmax is not None and file.suffix.lower() in (".bw", ".bigwig")
        attributes = _attributes(
            path=Path(os.path.relpath(file, folder)).as_posix(),
            name=name,
            color=color and ",".join(map(str, bytes.fromhex(color[1:]))),
            trackLine=f"track autoScale=off viewLimits=0:{vmax:g}" if scaled else None,
        )
        ElementTree.SubElement(resources, "Resource", attributes)
    ElementTree.indent(session)
    with written_whole(path) as temporary:
        ElementTree.ElementTree(session).write(temporary, encoding="UTF-8", xml_declaration=True)


def _attributes(**values: object) -> dict[str, str]:
    return {name: _NOT_IN_XML.sub(" ", str(value)) for name, value in values.items() if value is not None}
