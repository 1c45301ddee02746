"""Writes commands.md and api.md from the code. Run it after changing an option, a signature or a docstring."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import click

from hingebox.cli import main

NOTICE = "<!-- Written by reference.py; edit the code, then run it. -->"
MODULES = ("hingebox", "hingebox.svm", "hingebox.problems")
COMMANDS = """# Commands

`hingebox COMMAND --help` prints the same. Results go to standard output and all else to standard error. The exit status
is 0 when done, 1 for bad input or when some files failed, 2 for wrong usage, and 130 when interrupted."""
API = """# Python API

These are the public names; `import hingebox as hb` gives the first group. [Your first detector](first-detector.md) and
[Structural SVMs](structural-svms.md) show them in use."""


def prose(text: str | None) -> str:
    return inspect.cleandoc(text or "").replace("``", "`")


def command_blocks() -> Iterator[str]:
    top = click.Context(main, info_name="hingebox")
    for name in main.list_commands(top):
        command = main.get_command(top, name)
        context = click.Context(command, top, name)
        usage = " ".join(["hingebox", name, *command.collect_usage_pieces(context)])
        text = re.sub(r"\x08\n(.*)", r"```\n\1\n```", prose(command.help), flags=re.DOTALL)
        yield from (f"## {name}", f"`{usage}`", text)
        rows = [each.get_help_record(context) for each in command.params if isinstance(each, click.Option)]
        cells = [[re.sub(r"\s+", " ", cell).replace("|", "\\|") for cell in row] for row in rows]
        if cells:
            yield "\n".join(
                ["| option | meaning |", "| --- | --- |", *(f"| `{flag}` | {text} |" for flag, text in cells)]
            )


def call(name: str, function: object) -> str:
    signature = inspect.signature(function)
    bare = [
        each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"
    ]
    return re.sub(r"<function (\w+) at \w+>", r"\1", f"`{name}{inspect.Signature(bare)}`")


def class_blocks(cls: type, public: list[object]) -> Iterator[str]:
    """Its docstring and its members, less those that a public base class lists."""
    if inspect.isfunction(cls.__init__):
        yield call(cls.__name__, cls.__init__)
    ours = [each for each in cls.__mro__ if each.__module__.startswith("hingebox.")]
    base = next((each for each in ours[1:] if each in public), None)
    found = {}
    for owner in reversed([each for each in ours if not (base and issubclass(base, each))]):
        definition = ast.parse(textwrap.dedent(inspect.getsource(owner))).body[0]
        for node, after in pairwise([*definition.body, None]):
            if isinstance(node, ast.AnnAssign):
                described = isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
                found[node.target.id] = (f"`{node.target.id}`", after.value.value if described else "")
            elif isinstance(node, ast.FunctionDef):
                member = getattr(owner, node.name)
                heading = call(node.name, member) if callable(member) else f"`{node.name}`"
                found[node.name] = (heading, ast.get_docstring(node))
    yield prose(ast.get_docstring(definition))
    entries = [entry for name, entry in found.items() if not name.startswith("_") and not hasattr(base, name)]
    yield "\n".join(f"- {heading}: {' '.join(prose(text).split())}" for heading, text in entries if text)
    if base:
        yield f"It has the members of [{base.__name__}](#{base.__name__.lower()})."
    elif others := [heading for heading, text in entries if not text]:
        yield f"{'Also' if len(others) < len(entries) else 'Members'}: {', '.join(others)}."


def api_blocks() -> Iterator[str]:
    modules = [import_module(name) for name in MODULES]
    public = [getattr(module, name) for module in modules for name in module.__all__]
    for module in modules:
        yield f"## {module.__name__}"
        for name in sorted(module.__all__, key=lambda name: (name[0].isupper(), name)):
            yield f"### {name}"
            value = getattr(module, name)
            yield from (
                class_blocks(value, public)
                if inspect.isclass(value)
                else (call(name, value), prose(value.__doc__))
            )


def pages() -> dict[str, str]:
    blocks = {"commands.md": [COMMANDS, *command_blocks()], "api.md": [API, *api_blocks()]}
    return {name: "\n\n".join(filter(None, [NOTICE, *each])) + "\n" for name, each in blocks.items()}


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8", newline="\n")
