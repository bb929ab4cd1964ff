"""Lists the public interface of the installed texels as data.

`python tests/public_api.py > tests/releases/COMMIT.json` records a release.
"""

import dataclasses
import enum
import inspect
import json

import typer

import texels
from texels.cli import app


def describe_default(default):
    if default is inspect.Parameter.empty:
        return None
    return default.__name__ if inspect.isclass(default) else repr(default)


def parameters_of(function):
    """Each parameter's name, kind and default, in order."""
    parameters = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, describe_default(p.default)] for p in parameters]


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("texels")


def members_of(kind):
    """The public attributes, fields and operators that a class gets from texels' own code."""
    bases = [base for base in kind.__mro__ if is_ours(base)]
    names = {name for base in bases for name in (*vars(base), *inspect.get_annotations(base))}
    for name in sorted(names):
        member = inspect.getattr_static(kind, name, None)
        is_operator = name.startswith("__") and inspect.isfunction(member)
        if not name.startswith("_") or (is_operator and name in OPERATORS):
            yield name


OPERATORS = {
    f"__{name}__"
    for name in ["array", "bool", "call", "contains", "getitem", "iter", "len", "str", "add"]
}


def describe(path, thing):
    """Pairs of a dotted name and what a program may rely on there."""
    if inspect.ismodule(thing):
        yield path, {}
        for name in thing.__all__:
            yield from describe(f"{path}.{name}", getattr(thing, name))
    elif isinstance(thing, enum.Enum):
        yield path, {"value": thing.value}
    elif inspect.isclass(thing):
        built = "__init__" in {
            name for base in thing.__mro__ if is_ours(base) for name in vars(base)
        }
        has_fields = dataclasses.is_dataclass(thing) or issubclass(thing, tuple)
        bases = [base.__name__ for base in thing.__mro__ if base.__module__ == "builtins"]
        signature = {"parameters": parameters_of(thing)} if built or has_fields else {}
        yield path, {"bases": bases, **signature}
        names = thing.__members__ if issubclass(thing, enum.Enum) else members_of(thing)
        for name in names:
            yield from describe(f"{path}.{name}", getattr(thing, name, None))
    elif inspect.isroutine(thing) and not inspect.isdatadescriptor(thing) and callable(thing):
        yield path, {"parameters": parameters_of(thing)}
    else:
        yield path, {}


def describe_command(path, command):
    options = [p for p in command.params if p.param_type_name == "option"]
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    yield path, {"arguments": [[p.required, p.nargs, repr(p.default)] for p in arguments]}
    for option in options:
        for flag in (*option.opts, *option.secondary_opts):
            yield f"{path} {flag}", {"is_flag": option.is_flag, "default": repr(option.default)}
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from describe_command(f"{path} {name}", subcommand)


def public_api():
    commands = describe_command("$ texels", typer.main.get_command(app))
    return dict([*describe("texels", texels), *commands])


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in public_api().items()]
    print("{\n" + ",\n".join(lines) + "\n}")
