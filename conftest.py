"""Set-up that the tests and the examples in docstrings share."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import matplotlib
import pytest

import scmeth_ad

matplotlib.use("agg")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--some-cases", action="store_true", help="of each quick test, run every fourth case")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("numprocesses", None):
        # The workers inherit these. Threads that spin while they wait would take the other workers' cores.
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.getoption("some_cases"):
        return
    cases = defaultdict(list)
    for item in items:
        if not item.get_closest_marker("slow"):
            cases[item.nodeid.partition("[")[0]].append(item)
    # From the last, as the plainest case tends to come first.
    dropped = {item for of_test in cases.values() for number, item in enumerate(reversed(of_test)) if number % 4}
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


@pytest.fixture(autouse=True)
def _examples_and_figures(request: pytest.FixtureRequest, doctest_namespace: dict[str, Any]) -> Iterator[None]:
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace["scm"] = scmeth_ad
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
