"""Write docs/reference.md from the settings' own descriptions and the commands' own help: `python docs/reference.py`.

A key's description is the string below its field. A subclass that only changes a default inherits the description.
"""

import argparse
import ast
import inspect
import json
import typing
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path

from pydantic import BaseModel

from fmseq.cli import build_parser
from fmseq.core.runtime import Runtime
from fmseq.data.downloads.sources import Corpus, Lengths, Source
from fmseq.data.settings import DataSettings, TokenizerSettings
from fmseq.experiment import config
from fmseq.methods.settings import BUILT_IN
from fmseq.training.settings import TrainSettings

PAGE = Path(__file__).with_suffix(".md")
INTRODUCTION = """# Reference: every key and flag

Use this page to look up a config key or a flag. [config.md](config.md) explains how the keys combine.
`python docs/reference.py` writes this page from the code.

The defaults here are the code's own. The built-in sizes and systems change many of them, and
`fmseq check --explain TASK SYSTEM` prints the values in force."""
# Each section's class, and the class whose keys another section has listed already.
SECTIONS = {
    "Top level": (config.Config, BaseModel),
    "Any layer: a size, a system, a task or an override": (config.SizedLayer, BaseModel),
    "A task": (config.Task, config.SizedLayer),
    "A system": (config.System, config.Override),
    "A system or an override": (config.Override, config.SizedLayer),
    "`data`": (DataSettings, BaseModel),
    "`tokenizer`": (TokenizerSettings, BaseModel),
    "`train`": (TrainSettings, BaseModel),
    "`tune`": (config.TrainingGrid, BaseModel),
    "`heads`": (config.Heads, BaseModel),
    "`runtime`": (Runtime, BaseModel),
    "`only`": (config.Only, BaseModel),
    "`latex`": (config.Latex, BaseModel),
    "`rehearsal`": (config.Rehearsal, BaseModel),
    "A corpus": (Corpus, BaseModel),
    "A corpus's `sources`": (Source, BaseModel),
    "A corpus's `lengths`": (Lengths, BaseModel),
}


@cache
def _descriptions(kind: type) -> dict[str, str]:
    (definition,) = ast.parse(inspect.getsource(kind)).body
    return {
        field.target.id: " ".join(text.value.value.split())
        for field, text in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def _meaning(kind: type[BaseModel], key: str) -> str:
    ours = (parent for parent in kind.__mro__ if parent.__module__.startswith("fmseq"))
    description = next((_descriptions(parent)[key] for parent in ours if key in _descriptions(parent)), None)
    if not description:
        raise ValueError(f"{kind.__name__}.{key} has no description")
    annotation = kind.model_fields[key].annotation
    literals = (
        each for each in (annotation, *typing.get_args(annotation)) if typing.get_origin(each) is typing.Literal
    )
    choices = [f"`{choice}`" for literal in literals for choice in typing.get_args(literal)]
    is_a_choice = len(choices) > 1 and typing.get_origin(annotation) is not dict
    return f"{description} The choices are {', '.join(choices)}." if is_a_choice else description


def _default(kind: type[BaseModel], key: str) -> str:
    field = kind.model_fields[key]
    value = None if field.is_required() else field.get_default(call_default_factory=True)
    if value in (None, "", [], {}, (), ("", "")) or isinstance(value, BaseModel):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _table(title: str, headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return f"{title}\n\n" + "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def _keys(title: str, kind: type[BaseModel], listed: type[BaseModel]) -> str:
    keys = [key for key in kind.model_fields if key not in listed.model_fields]
    rows = [[f"`{key}`", _default(kind, key), _meaning(kind, key)] for key in keys]
    return _table(f"## {title}", ["Key", "Default", "Meaning"], rows)


def _keys_of_methods(title: str, part: str, shared: type[BaseModel] = BaseModel) -> str:
    """A row for each key, default and meaning, with the methods that have those."""
    methods = defaultdict(list)
    for name, method in BUILT_IN.items():
        for kind in (shared, getattr(method, part)):
            for key in kind.model_fields:
                methods[key, _default(kind, key), _meaning(kind, key)].append(name)
    rows = [
        [f"`{key}`", default, _named(names), meaning]
        for (key, default, meaning), names in sorted(methods.items(), key=lambda row: (row[0][0], -len(row[1])))
    ]
    return _table(f"## {title}", ["Key", "Default", "Methods", "Meaning"], rows)


def _named(methods: list[str]) -> str:
    others = [name for name in BUILT_IN if name not in methods]
    if len(others) < len(methods):
        return f"all but {', '.join(others)}" if others else "all"
    return ", ".join(methods)


def _commands() -> Iterator[str]:
    yield "## Commands\n\nEvery command also takes `--log FILE`, which writes its messages to that file too."
    (commands,) = (action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction))
    for name, parser in commands.choices.items():
        if name.startswith("_"):
            continue
        shown = [action for action in parser._actions if action.dest not in ("help", "log")]
        rows = [_flag(name, action) for action in shown if action.help != argparse.SUPPRESS]
        title = f"### `fmseq {name}`\n\n{parser.description}"
        yield _table(title, ["Argument", "Meaning"], rows) if rows else title


def _flag(command: str, action: argparse.Action) -> list[str]:
    words = [", ".join(action.option_strings)]
    if action.nargs != 0:
        value = "|".join(action.choices) if action.choices else action.metavar or action.dest.upper()
        words.append(" ".join(value) if isinstance(value, tuple) else value)
    if not action.help:
        raise ValueError(f"fmseq {command}: {action.dest} has no help")
    return [f"`{' '.join(words).strip()}`", action.help.replace("%%", "%")]


def page() -> str:
    sections = [_keys(title, *kinds) for title, kinds in SECTIONS.items()]
    of_methods = [
        _keys_of_methods("`model`", "Settings"),
        _keys_of_methods("`decodes`", "Decoding", config.NamedDecode),
    ]
    return "\n\n".join([INTRODUCTION, *sections, *of_methods, *_commands()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
