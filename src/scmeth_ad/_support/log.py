"""Messages to the user."""

import inspect
import logging
import warnings

logger = logging.getLogger("scmeth_ad")


def warn(message: str) -> None:
    """Give a UserWarning that points at the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("scmeth_ad."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
