"""A figure as the bytes of a file, and as a picture that is small enough for the page."""

from base64 import b64encode
from collections.abc import Iterable
from io import BytesIO
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from PIL import Image

_PNG: dict[str, Any] = {"dpi": 200, "pil_kwargs": {"compress_level": 3}}
_MAX_PICTURE_BYTES = 200_000


def pictures_of(drawn: Any, formats: Iterable[str]) -> dict[str, bytes]:
    """Render and close the figure that a plot returned, or the one that holds its axes."""
    figure = drawn if isinstance(drawn, Figure) else drawn.get_figure(root=True)
    files = {name: BytesIO() for name in formats}
    for name, file in files.items():
        figure.savefig(file, format=name, **(_PNG if name == "png" else {}))
    plt.close(figure)
    return {name: file.getvalue() for name, file in files.items()}


def data_url(png: bytes) -> str:
    """The picture inside an address. A large one, as of a noisy heat map, loses fine detail."""
    picture, kind = png, "png"
    for quality in (85, 60, 35, 15, 3):
        if len(picture) <= _MAX_PICTURE_BYTES:
            break
        Image.open(BytesIO(png)).convert("RGB").save(file := BytesIO(), "webp", quality=quality, method=0)
        picture, kind = file.getvalue(), "webp"
    return f"data:image/{kind};base64,{b64encode(picture).decode()}"
