"""Every public name, signature, default and command flag of a release is still there."""

import json
from pathlib import Path

import pytest
from public_api import public_api

RELEASES = sorted((Path(__file__).parent / "releases").glob("*.json"))
POSITIONAL = "POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD"


def broken_parameters(released, current):
    """Why a call that fitted the released parameters might not fit the current ones."""
    places = {name: k for k, (name, _, _) in enumerate(current)}
    for k, (name, kind, default) in enumerate(released):
        if name not in places:
            yield f"{name} is gone"
            continue
        _, new_kind, new_default = current[places[name]]
        if kind in POSITIONAL and places[name] != k:
            yield f"{name} has moved"
        if new_kind != kind and new_kind != "POSITIONAL_OR_KEYWORD":
            yield f"{name} is now {new_kind}"
        if default is not None and new_default != default:
            yield f"the default of {name} was {default} and is {new_default}"
    known = {name for name, _, _ in released}
    for name, kind, default in current:
        if name not in known and default is None and not kind.startswith("VAR_"):
            yield f"{name} is new and required"


def breaks(released, current):
    for name, entry in released.items():
        if name not in current:
            yield f"{name} is gone"
            continue
        for key, promised in entry.items():
            now = current[name].get(key, [])
            if key == "parameters":
                yield from (f"{name}: {fault}" for fault in broken_parameters(promised, now))
            elif not set(promised) <= set(now) if key == "bases" else promised != now:
                yield f"{name}: {key} was {promised} and is {now}"


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_a_released_interface_is_kept(release):
    pytest.importorskip("torch")  # for tx.grid_sample
    assert list(breaks(json.loads(release.read_text("utf-8")), public_api())) == []


@pytest.mark.parametrize(
    ("current", "faults"),
    [
        ([["a", POSITIONAL[1], None], ["b", POSITIONAL[1], "1"], ["c", POSITIONAL[1], "2"]], 0),
        ([["a", POSITIONAL[1], None], ["b", POSITIONAL[1], "2"]], 1),
        ([["a", POSITIONAL[1], None], ["c", POSITIONAL[1], "2"], ["b", POSITIONAL[1], "1"]], 1),
        ([["a", POSITIONAL[1], None], ["b", "KEYWORD_ONLY", "1"]], 1),
        ([["a", POSITIONAL[1], None], ["b", POSITIONAL[1], "1"], ["c", "KEYWORD_ONLY", None]], 1),
        ([["a", POSITIONAL[1], None]], 1),
    ],
)
def test_the_comparison_sees_each_kind_of_break(current, faults):
    released = [["a", POSITIONAL[1], None], ["b", POSITIONAL[1], "1"]]
    assert len(list(broken_parameters(released, current))) == faults
