"""The figures and the HTML page of `scmeth run`."""

from .._support.imports import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
