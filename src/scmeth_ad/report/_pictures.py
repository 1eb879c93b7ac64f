"""A figure as the bytes of a file, and as a picture that is small enough for the page."""

from base64 import b64encode
from collections.abc import Iterable, Mapping
from io import BytesIO
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from PIL import Image

_PNG: dict[str, Any] = {"dpi": 200, "pil_kwargs": {"compress_level": 3}}
_ROOM_FOR_PICTURES = 2_000_000


def pictures_of(drawn: Any, formats: Iterable[str]) -> dict[str, bytes]:
    """Render and close the figure that a plot returned, or the one that holds its axes."""
    figure = drawn if isinstance(drawn, Figure) else drawn.get_figure(root=True)
    files = {name: BytesIO() for name in formats}
    for name, file in files.items():
        figure.savefig(file, format=name, **(_PNG if name == "png" else {}))
    plt.close(figure)
    return {name: file.getvalue() for name, file in files.items()}


def data_urls(pngs: Mapping[str, bytes]) -> dict[str, str]:
    """Each picture inside an address. If room is short, the largest, such as noisy heat maps, lose fine detail."""
    urls, room = dict[str, str](), _ROOM_FOR_PICTURES
    for name in sorted(pngs, key=lambda name: len(pngs[name])):
        picture, kind = _within(pngs[name], room // (len(pngs) - len(urls)))
        urls[name], room = f"data:image/{kind};base64,{b64encode(picture).decode()}", room - len(picture)
    return urls


def _within(png: bytes, n_bytes: int) -> tuple[bytes, str]:
    picture, kind = png, "png"
    for quality in (85, 60, 35, 15, 3):
        if len(picture) <= n_bytes:
            break
        Image.open(BytesIO(png)).convert("RGB").save(file := BytesIO(), "webp", quality=quality, method=0)
        picture, kind = file.getvalue(), "webp"
    return picture, kind
