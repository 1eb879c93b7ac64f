"""Set-up that the tests and the examples in docstrings share."""

import sys
from collections.abc import Iterator
from typing import Any

import matplotlib
import pytest

import scmeth_ad

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _examples_and_figures(doctest_namespace: dict[str, Any]) -> Iterator[None]:
    doctest_namespace["scm"] = scmeth_ad
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
