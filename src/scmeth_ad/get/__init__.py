"""Tables and matrices taken out of an AnnData."""

from .._support import imports as _imports

__getattr__, __dir__, __all__ = _imports.attach_stub(__name__, __file__)
