"""The manual's `python` blocks run, page by page, and so do the examples.

An `output` block that follows one must be what it prints.
"""

import inspect
import re
import runpy
import sys
from functools import cached_property
from pathlib import Path

import pytest
from public_api import public_api

import texels

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```output\n(.*?)^```)?", re.M | re.S)
PAGES = {
    str(page.relative_to(ROOT)): BLOCK.findall(page.read_text("utf-8"))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}


@pytest.mark.parametrize("page", [name for name, blocks in PAGES.items() if blocks])
def test_page(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "manual"}
    for code, output in PAGES[page]:
        for library in re.findall(r"^import (torch|jax)", code, re.M):
            pytest.importorskip(library)
        exec(compile(code, page, "exec"), names)
        printed = capsys.readouterr().out
        assert not output or printed.split() == output.split()


@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("examples/*.py")))
def test_example(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name])
    if "import torch" in (ROOT / "examples" / name).read_text("utf-8"):
        pytest.importorskip("torch")
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    assert capsys.readouterr().out


def test_every_public_name_has_an_example():
    """A property may be shown in its class's example. pytest runs all the examples as doctests."""
    pytest.importorskip("torch")  # for tx.grid_sample
    missing = []
    for name in public_api():
        if name.startswith("$") or "__" in name:
            continue
        owner, thing = None, texels
        for part in name.split(".")[1:]:
            owner, thing = thing, getattr(thing, part, None)
        text = inspect.getdoc(thing) or ""
        if isinstance(thing, property | cached_property):
            shown = text and (">>>" in text or f".{part}" in inspect.getdoc(owner))
        else:
            shown = ">>>" in text or not (inspect.isclass(thing) or inspect.isroutine(thing))
        if not shown:
            missing.append(name)
    assert missing == []
