"""Each package uses only what the others export, and no files import one another in a cycle.

import-linter checks the direction of imports.
"""

import ast
import graphlib
from pathlib import Path

import pytest

import texels

ROOT = Path(texels.__file__).parent
# These subpackages export for themselves, since each loads a heavy library or serves one caller.
EXPORTING_SUBPACKAGES = "texels.interop.", "texels.compiler.numba_bridge", "texels.compiler.traced"


def private_imports(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            imported = [(node.module, alias.name) for alias in node.names]
        elif isinstance(node, ast.Import):
            imported = [(alias.name, "") for alias in node.names]
        else:
            continue
        for module, name in imported:
            parts = module.split(".")
            if parts[0] == "texels" and parts[1:2] != [package]:
                deepest = 3 if module.startswith(EXPORTING_SUBPACKAGES) else 2
                if len(parts) > deepest or (name.startswith("_") and name != "__version__"):
                    yield f"{module}.{name}"


@pytest.mark.parametrize("path", sorted(ROOT.glob("[a-z]*")), ids=lambda path: path.name)
def test_a_package_imports_no_private_part_of_another(path):
    files = [path] if path.suffix == ".py" else sorted(path.rglob("*.py"))
    assert not [name for file in files for name in private_imports(file.read_text(), path.stem)]


def test_the_check_finds_private_imports():
    source = "from texels.bits._layout import Layout\nfrom texels.bits import _stream, Layout"
    assert len(list(private_imports(source, "modem"))) == 2
    assert not list(private_imports(source, "bits"))


def imported_when_running(node):
    """The dotted names that a file imports, also inside functions, but not only for its types."""
    if isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported_when_running(child)


def test_no_files_import_one_another_in_a_cycle():
    files = {
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in ROOT.rglob("*.py")
    }
    graph = {
        module: {
            name if name in files else name.rpartition(".")[0]
            for name in imported_when_running(ast.parse(path.read_text()))
        }
        for module, path in files.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(files) > 200
