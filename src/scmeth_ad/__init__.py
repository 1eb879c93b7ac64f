"""Single-cell DNA methylation for AnnData and scanpy."""

import lazy_loader

from ._support import forks as _forks  # noqa: F401  # it must see every fork

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

__version__ = "0.1.0"
