"""The one layer for text under calls, regions and sheets: bytes, lines, fields and numbers."""

from .tables import as_text, read_lines

__all__ = ["as_text", "read_lines"]
