"""Read calls, and write data sets and tracks."""

from .._support import imports as _imports

__getattr__, __dir__, __all__ = _imports.attach_stub(__name__, __file__)
