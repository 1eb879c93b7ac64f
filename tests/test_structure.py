"""The direction of imports, and the conventions of public signatures."""

import ast
import inspect
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import scmeth_ad as scm

ROOT = Path(scm.__file__).parent
LAYERS = [
    {"_support"},
    {"_genome"},
    {"_calls"},
    {"_model"},
    {"_methods"},
    {"_data"},
    {"io", "_concat"},
    {"pp"},
    {"tl"},
    {"get"},
    {"pl", "datasets"},
    {"report"},
    {"cli"},
    {"__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
PUBLIC = {
    f"{space}.{name}": member
    for space in ("io", "pp", "tl", "get", "pl", "datasets")
    for name in getattr(scm, space).__all__
    if inspect.isfunction(member := getattr(getattr(scm, space), name))
} | {"concat": scm.concat}


def imports(file):
    package = ".".join(file.relative_to(ROOT.parent).parts[:-1])
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    wrong = []
    for file in set(ROOT.rglob("*.py")) - {ROOT / "__init__.py"}:
        own = file.relative_to(ROOT).parts[0].removesuffix(".py")
        for name in imports(file):
            top, part = [*name.split("."), ""][:2]
            upward = top == "scmeth_ad" and part not in (own, "__version__") and LEVEL[part] >= LEVEL[own]
            if upward or (top == "anndata" and LEVEL[own] < LEVEL["_data"]):
                wrong.append(f"{file.relative_to(ROOT)} imports {name}")
    assert not wrong


@pytest.mark.parametrize("name", PUBLIC)
def test_signature_and_docstring(name):
    parameters = inspect.signature(PUBLIC[name]).parameters
    kinds = [parameter.kind for parameter in parameters.values()]
    assert kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD) <= 3
    assert inspect.Parameter.VAR_KEYWORD not in kinds
    assert not {"inplace", "random_state", "seed", "save"} & set(parameters)
    if name.startswith(("pp.", "tl.", "get.")):
        assert next(iter(parameters)) == {"tl.joint_pca": "contexts", "tl.map_cells": "query"}.get(name, "adata")
    if name.startswith("pl."):
        assert parameters["show"].default is None
    for option, default in {"copy": False, "rng": 0, "n_jobs": None, "mask_var": None}.items():
        if option in parameters:
            assert (parameters[option].kind, parameters[option].default) == (inspect.Parameter.KEYWORD_ONLY, default)
    described = {word for line in inspect.getdoc(PUBLIC[name]).splitlines() for word in line.split(", ")}
    assert set(parameters) <= described


def test_the_command_starts_without_heavy_imports():
    code = "import sys, scmeth_ad.cli; print({'anndata', 'numba', 'scanpy', 'matplotlib'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
