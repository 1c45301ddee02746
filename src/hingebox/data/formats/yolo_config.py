"""The files beside YOLO labels that name the classes and splits: ``data.yaml``, or Darknet's."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from hingebox.data.formats import syntax
from hingebox.data.formats.record import class_name
from hingebox.errors import HingeboxError

_MAX_BYTES = 2**20
_MAX_DEPTH = 100
_MAX_CLASSES = 100_000
_KEY = re.compile(rb"(?m)^(names|path|train|val|valid|test|kpt_shape)[ \t]*:")


@dataclass
class Config:
    path: str
    classes: list[str]
    ultralytics: bool = False
    keypoints: bool = False
    base: str = ""
    places: dict[str, list[str]] = field(default_factory=dict)  # each split's folders or lists, as written


def is_config(path: str) -> bool:
    name = os.path.basename(path).lower()
    if name.endswith((".yaml", ".yml")):
        with syntax.at(path), open(path, "rb") as stream:
            text = stream.read(_MAX_BYTES).replace(b"\0", b"")
        # An Ultralytics run leaves an args.yaml with `val: true`, and a model's yaml has `nc`.
        return bool(re.search(rb"(?m)(^|[\xbf\xfe\r{,])\W*(names|train)[\"']?\s*:", text))
    return name.endswith((".names", ".labels")) or name in ("classes.txt", "labels.txt", "names.txt")


def read_config(path: str) -> Config:
    with syntax.at(path):
        content = syntax.read_bytes(path, _MAX_BYTES)
        if path.lower().endswith((".yaml", ".yml")):
            return parse_yaml(content, path)
        lines = syntax.to_lines(content)
        while lines and not lines[-1]:
            lines.pop()
        if "" in lines:
            raise HingeboxError(f"line {lines.index('') + 1} is blank, which would shift the class numbers")
        return Config(path, [class_name(line) for line in lines])


def _load(content: bytes) -> Any:
    depth = 0
    for event in yaml.parse(content, yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_DEPTH:
            raise HingeboxError(f"it is nested more than {_MAX_DEPTH} deep, which no data.yaml is")
    # Every scalar stays text, so a class named `no` or `007` keeps its name.
    return yaml.load(content, yaml.BaseLoader)


def _without_notes(content: bytes) -> bytes:
    """Cut off the free text that people leave below the last key."""
    start = re.search(rb"\n[ \t\r]*\n(?=[^\s#:-][^:\n]*(\n|$))", content)
    if start and b"names" in content[: start.start()] and not _KEY.search(content, start.start()):
        return content[: start.start()]
    return content


def parse_yaml(content: bytes, path: str) -> Config:
    try:
        try:
            document = _load(content)
        except yaml.YAMLError:
            document = _load(_without_notes(content))
    except HingeboxError:
        raise
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise HingeboxError(f"it is not valid YAML in UTF-8 ({' '.join(str(error).split())})") from error
    if not isinstance(document, dict):
        raise HingeboxError("it should map 'names', 'train' and 'val' to their values")
    places = {}
    for split in ("train", "val", "valid", "test"):
        values = document.get(split)
        values = values if isinstance(values, list) else [values]
        if values := [value for value in values if isinstance(value, str) and value not in ("", "null", "~")]:
            places["val" if split == "valid" else split] = values
    base = document["path"] if isinstance(document.get("path"), str) else ""
    return Config(path, _names(document.get("names") or []), True, "kpt_shape" in document, base, places)


def _names(names: Any) -> list[str]:
    if isinstance(names, dict):
        if not all(re.fullmatch(r"[0-9]{1,9}", key) and int(key) < _MAX_CLASSES for key in names):
            raise HingeboxError("the keys of 'names' should be class numbers from 0")
        numbered = {int(key): name for key, name in names.items()}
        names = [numbered.get(index, str(index)) for index in range(max(numbered) + 1)]
    if not isinstance(names, list):
        raise HingeboxError("'names' should be a list, or a map from class numbers to names")
    return [class_name(name) for name in names]


def locate(config: Config, place: str) -> str | None:
    """Where a split's folder or list is now, though the yaml was written on another machine."""
    home = Path(config.path).parent
    place, base = place.replace("\\", "/"), config.base.replace("\\", "/")
    parts = [part for part in place.split("/") if part not in ("", ".", "..")]
    # `images` alone, left from `test/images`, would be some other split's.
    shortest = 2 if len(parts) > 1 and parts[-1].lower() == "images" else 1
    tails = [home.joinpath(*parts[start:]) for start in range(len(parts) - shortest + 1)]
    written = [home / base / place, home.parent / base / place] if base else []
    for option in [*written[:1], *tails, *written[1:], home / place]:
        if os.path.exists(option):
            return os.path.abspath(option)
    return None


def write_yaml(classes: list[str], folders: dict[str, str]) -> str:
    document = folders | {"nc": len(classes), "names": dict(enumerate(classes))}
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
