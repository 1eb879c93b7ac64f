"""Set-up that the tests and the examples in docstrings share."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from zlib import crc32

import matplotlib
import pytest

import scmeth_ad

matplotlib.use("agg")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--half", type=int, choices=[0, 1], help="run this half of the quick tests, every fourth case")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("numprocesses", None):
        # The workers inherit these. Threads that spin while they wait would take the other workers' cores.
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if (half := config.getoption("half")) is None:
        return
    cases = defaultdict(list)
    for item in items:
        if not item.get_closest_marker("slow"):
            cases[item.nodeid.partition("[")[0]].append(item)
    # From the last, as the plainest case tends to come first.
    dropped = {item for of_test in cases.values() for number, item in enumerate(reversed(of_test)) if number % 4}
    # The tests directly in tests/ are of whole workflows and stored files, and belong to both halves.
    dropped.update(*(own for name, own in cases.items() if name.count("/") > 1 and crc32(name.encode()) % 2 != half))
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
