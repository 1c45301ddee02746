"""``detect --draw``: a picture for each image, and a video for each video."""

from collections.abc import Generator, Iterable
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hingebox.data.video import is_video, writing_video
from hingebox.detector.streaming import Result, is_large
from hingebox.errors import HingeboxError
from hingebox.parallel import Threads
from hingebox.report.saving import MARK, PICTURE_SUFFIXES, check_places, save_picture
from hingebox.storage import replacing

if TYPE_CHECKING:
    from hingebox.detector.detector import Detector


class Drawings:
    """Of the files already in the folder, only earlier drawings are replaced."""

    def __init__(
        self, folder: str, names: dict[str, str], detector: "Detector", page: int | None, overwrite: bool
    ) -> None:
        self._paths = {source: Path(folder, _drawing_name(name)) for source, name in names.items()}
        self._detector, self._page = detector, page
        owners: dict[Path, str] = {}
        for source, path in self._paths.items():
            if owners.setdefault(path, source) != source:
                raise HingeboxError(f"{owners[path]} and {source} would share the drawing {path}; rename one")
        check_places(list(self._paths.values()), names, overwrite)

    def saving(self, results: Iterable[Result], threads: int | None) -> Generator[Result, None, None]:
        """The same results, each once it is drawn."""
        workers = Threads(1 if any(map(is_large, self._paths)) else threads)
        for source, drawn in groupby(workers.map(self._drawn, results), lambda result: result.source):
            with ExitStack() as stack:
                add = None
                for result in drawn:
                    if result.pixels is not None:
                        if add is None:
                            scratch = stack.enter_context(replacing(self._paths[source]))
                            add = stack.enter_context(writing_video(scratch, MARK))
                        add(result.pixels, result.time or 0.0)
                    yield result

    def _drawn(self, result: Result) -> Result:
        if result.boxes is None:
            return result
        if result.pixels is not None:
            return replace(result, pixels=np.asarray(self._detector.draw(result.pixels, result.boxes)))
        try:
            save_picture(
                self._detector.draw(result.source, result.boxes, page=self._page), self._paths[result.source]
            )
        except HingeboxError as error:
            return Result(result.source, None, str(error))
        return result


def _drawing_name(name: str) -> str:
    suffixes = (".mp4",) if is_video(name) else PICTURE_SUFFIXES
    return name if name.lower().endswith(suffixes) else name + suffixes[-1]
