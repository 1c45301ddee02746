"""Saving a training run as it goes, so that it can be resumed."""

import math
import pickle
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

from hingebox.errors import HingeboxError, warn
from hingebox.methods.pace import Pace, State
from hingebox.progress import Progress
from hingebox.storage import replacing
from hingebox.svm.spill import Bulky

_MARK = b"hingebox checkpoint\n"
_FIRST_SECONDS, _LONGEST_SECONDS = 5.0, 300.0
_SECONDS_TO_THINK_AGAIN = 60.0
"""Before an earlier run's checkpoint is replaced, in case the user meant to resume."""
_WORK_PER_WRITE = 30
_OWN_STATE = tuple(f"hingebox.{name}" for name in ("boxes", "features", "methods", "search", "svm"))
_OTHER_STATE = {
    "builtins": {"slice", "range"},
    "hingebox.training.validation": {"Validation"},
    "numpy": {"dtype", "ndarray"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
    "numpy.random._pickle": {"__bit_generator_ctor", "__generator_ctor"},
    "numpy.random._pcg64": {"PCG64"},
    "numpy.random.bit_generator": {"SeedSequence", "__pyx_unpickle_SeedSequence"},
}


class Checkpoint(Pace):
    def __init__(self, path: Path, resume: bool, time_limit: float = math.inf) -> None:
        super().__init__(time_limit)
        self.path, self._resume = path, resume
        self._unread, self._failed = resume and path.exists(), False
        self._recipe: Mapping[str, str] = {}
        self._due = _SECONDS_TO_THINK_AGAIN if path.exists() and not resume else _FIRST_SECONDS
        if path.exists() and not is_checkpoint(path):
            raise HingeboxError(f"{path} exists and is not a hingebox checkpoint; move it away")

    def begin(self, recipe: Mapping[str, str], progress: Progress) -> None:
        """``recipe`` names all that decides the result. A checkpoint made from another is refused."""
        self._recipe = recipe
        if self._unread:
            (stored,) = self._read(1)
            if changed := sorted(key for key in {*stored, *recipe} if stored.get(key) != recipe.get(key)):
                raise HingeboxError(
                    f"{self.path} was made by a run that differs in its {', '.join(changed)}; "
                    "repeat that run's command, or leave out --resume to start afresh"
                )
            progress.note(f"Going on from {self.path}.")
        elif self._resume:
            progress.note(f"There is no {self.path}, so training starts afresh.")
        elif self.path.exists():
            progress.note(f"Starting afresh. To go on from {self.path} instead, stop now and add --resume.")

    def keep(self, name: str, make: Callable[[], State]) -> State:
        if self._unread:
            (_, self._kept), self._unread = self._read(2), False
        return super().keep(name, make)

    def save_point(self) -> None:
        # A run that the time limit has changed would not go on to the whole run's result.
        if (start := self.elapsed) < self._due or self.cut_short or self._unread:
            return
        try:
            with replacing(self.path, self.path.stem) as scratch, scratch.open("wb") as file:
                file.write(_MARK)
                for part in (dict(self._recipe), self._kept):
                    _dump(part, file, self._lent)
        except HingeboxError as error:
            if not self._failed:
                warn(f"Training goes on without a new checkpoint: {error}")
            self._failed = True
        now = self.elapsed
        self._due = now + max(
            _FIRST_SECONDS, min(now / 10, _LONGEST_SECONDS), _WORK_PER_WRITE * (now - start)
        )

    def _read(self, parts: int) -> list[Any]:
        try:
            with self.path.open("rb") as file:
                file.seek(len(_MARK))
                return [dict(_load(file, self._lent)) for _ in range(parts)]
        except Exception as error:  # pickle's docs allow a damaged stream to raise anything
            raise HingeboxError(
                f"{self.path} is damaged ({error}); leave out --resume to start afresh"
            ) from error


def is_checkpoint(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(_MARK)) == _MARK
    except OSError:
        return False


def _dump(state: object, file: IO[bytes], lent: Mapping[str, object]) -> None:
    """A pickle holds all that it has met until it ends, so each `Bulky` object follows in one of its own."""
    pickler = _Pickler(file, lent)
    pickler.dump(state)
    for bulky in pickler.bulky.values():
        _dump(bulky.__getstate__(), file, lent)


def _load(file: IO[bytes], lent: Mapping[str, object]) -> Any:
    unpickler = _Unpickler(file, lent)
    state = unpickler.load()
    for bulky in unpickler.bulky.values():
        bulky.__setstate__(_load(file, lent))
    return state


class _Pickler(pickle.Pickler):
    def __init__(self, file: IO[bytes], lent: Mapping[str, object]) -> None:
        super().__init__(file, protocol=5)
        self._names = {id(thing): name for name, thing in lent.items()}
        self.bulky: dict[int, Bulky] = {}

    def persistent_id(self, obj: object) -> str | tuple[int, type] | None:
        if isinstance(obj, Bulky):
            self.bulky[id(obj)] = obj
            return id(obj), type(obj)
        return self._names.get(id(obj))


class _Unpickler(pickle.Unpickler):
    """Names only arrays and the classes that hold training's state. It does not check their contents."""

    def __init__(self, file: IO[bytes], lent: Mapping[str, object]) -> None:
        super().__init__(file)
        self._lent = lent
        self.bulky: dict[int, Bulky] = {}
        """Blank until `_load` reads their states."""

    def persistent_load(self, pid: str | tuple[int, type[Bulky]]) -> object:
        if isinstance(pid, str):
            return self._lent[pid]
        return self.bulky.setdefault(pid[0], object.__new__(pid[1]))

    def find_class(self, module: str, name: str) -> Any:
        if name in _OTHER_STATE.get(module, ()):
            return super().find_class(module, name)
        if module.startswith(_OWN_STATE) and name.isidentifier():
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"it names {module}.{name}")
