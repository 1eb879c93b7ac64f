"""Sample sheets: tables about the cells."""

from .joining import add_sample_sheet

__all__ = ["add_sample_sheet"]
