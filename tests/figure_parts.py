"""Reading what a figure shows."""

from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np


def axes_of(figure):
    return {ax.get_label(): ax for ax in figure.findobj(plt.Axes)}


def part(figure, name):
    return axes_of(figure)[name]


def picture(ax):
    return ax.images[0].get_array().astype(float).filled(np.nan)


def names(ax, axis):
    return [text.get_text() for text in getattr(ax, f"get_{axis}ticklabels")()]


def colliding_ticks(figure):
    """The neighbouring tick labels that overlap or read alike, in a figure that has been laid out."""
    found = []
    for axis in (axis for ax in figure.findobj(plt.Axes) if ax.axison for axis in (ax.xaxis, ax.yaxis)):
        low, high = sorted(axis.get_view_interval())
        along = int(axis.axis_name == "y")
        shown = [x for x in axis.get_ticklabels() if x.get_text() and low <= x.get_position()[along] <= high]
        for one, other in pairwise(shown):
            # The boxes of names in neighbouring rows hold some white space.
            boxes = [text.get_window_extent().padded(-0.5) for text in (one, other)]
            if boxes[0].overlaps(boxes[1]) or one.get_text() == other.get_text():
                found.append((one.get_text(), other.get_text()))
    return found
