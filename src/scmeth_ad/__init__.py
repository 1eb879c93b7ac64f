"""Single-cell DNA methylation for AnnData and scanpy."""

from ._support import forks as _forks  # noqa: F401  # it must see every fork
from ._support import imports as _imports

__getattr__, __dir__, __all__ = _imports.attach_stub(__name__, __file__)

__version__ = "0.1.0"
