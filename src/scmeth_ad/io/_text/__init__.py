"""The one layer for text under calls, regions and sheets: bytes, lines, fields and numbers."""

from .fields import COMMENT, SUM_ROWS, WHITESPACE, find_separator, heading_key, split_fields, split_rows
from .files import (
    MAX_LINE_BYTES,
    FileFault,
    decode,
    line_blocks,
    naming_faults,
    open_bytes,
    read_lines,
    stamp,
    too_long,
)
from .numbers import MISSING, as_text, decimals, is_number, number, respelled, whole_numbers

__all__ = [
    "COMMENT",
    "MAX_LINE_BYTES",
    "MISSING",
    "SUM_ROWS",
    "WHITESPACE",
    "FileFault",
    "as_text",
    "decimals",
    "decode",
    "find_separator",
    "heading_key",
    "is_number",
    "line_blocks",
    "naming_faults",
    "number",
    "open_bytes",
    "read_lines",
    "respelled",
    "split_fields",
    "split_rows",
    "stamp",
    "too_long",
    "whole_numbers",
]
