"""The figures and the HTML page of `scmeth run`."""

from ._figures import as_png, draw_figures
from ._page import render
from ._results import CELL, ON_REQUEST, OUTPUTS, PAGE, Results

__all__ = ["CELL", "ON_REQUEST", "OUTPUTS", "PAGE", "Results", "as_png", "draw_figures", "render"]
