"""Which split a name stands for, and which split a job takes when none is asked for."""

import re
from collections.abc import Collection
from functools import lru_cache

from hingebox.errors import HingeboxError

ALL = "all"
_ORDER = ("train", "val", "test", "trainval")
_WORD = re.compile(
    r"(?<![a-z])(?:(trainval)|(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)"
    r"(?:set|data|images|imgs|labels|annotations|list)?(?![a-z])"
)


@lru_cache(maxsize=4096)
def split_in(name: str) -> str:
    """The split in a name such as ``instances_val2017`` or ``TrainImages``, or "" if none or several."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    named = {word for match in _WORD.findall(words) for word in match if word}
    return "trainval" if named == {"train", "val"} else named.pop() if len(named) == 1 else ""


def is_split_word(name: str) -> bool:
    return bool(_WORD.fullmatch(name.lower()))


def in_order(splits: Collection[str]) -> list[str]:
    return [name for name in _ORDER if name in splits] + sorted(set(splits).difference(_ORDER))


def choose_split(asked: str | None, present: Collection[str], testing: bool, where: str) -> str:
    """``asked`` by its usual name, or else the split to train or test on."""
    listed = ", ".join(present)
    if asked is not None:
        name = (
            split_in(asked) if asked not in present and is_split_word(asked.rstrip("0123456789")) else asked
        )
        if name == ALL or name in present or (name == "trainval" and {"train", "val"} <= set(present)):
            return name
        choices = f"choose from {listed} or {ALL}" if present else "it has no splits, so leave out --split"
        raise HingeboxError(f"{where} has no split named {asked!r}; {choices}")
    if not present:
        return ALL
    for name in ("test", "val", "train", "trainval") if testing else ("train", "trainval", "val"):
        if name in present:
            return name
    raise HingeboxError(f"{where} has no training split; name one with --split ({listed} or {ALL})")
