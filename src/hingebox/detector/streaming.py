"""Detection over many images and videos: in parallel, in order, and handed on as each is done."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

from hingebox.boxes import Array, Boxes
from hingebox.cluster import reachable, working_on
from hingebox.data import decoding
from hingebox.data.images import image_size
from hingebox.data.video import VideoFrame, is_video, read_frames, require_av
from hingebox.detector.search_plan import plan_search
from hingebox.errors import HingeboxError
from hingebox.parallel import SERIAL, Threads

if TYPE_CHECKING:
    from hingebox.detector.detector import Detector


@dataclass(frozen=True, eq=False)
class Result:
    """What one image, or one frame of a video, gave."""

    source: str
    boxes: Boxes | None
    """None if the file could not be read, or a video could not be read further; ``error`` says why."""
    error: str = ""
    frame: int | None = None
    """Counted from 0. This and the rest are for videos."""
    time: float | None = None
    """Seconds from the first frame."""
    pixels: Array | None = field(default=None, repr=False)


def check_options(detector: "Detector", files: Sequence[str], options: Mapping[str, Any]) -> None:
    """Raise once what would be wrong with every file."""
    if any(map(is_video, files)):
        require_av()
    general = {name: value for name, value in options.items() if name not in ("region", "page")}
    plan_search(detector, **general)


def detect_each(
    detector: "Detector", files: Sequence[str], options: Mapping[str, Any], threads: int | None, executor: Any
) -> Generator[Result, None, None]:
    """Each thread decodes an image while the others detect. A video is decoded here, ahead of the threads."""
    cores = Threads(threads).count
    for videos, group in groupby(files, is_video):
        if videos:
            for file in group:
                yield from _in_video(detector, file, options, cores)
        elif executor is not None:
            with working_on(executor, threads) as workers:
                names = list(group)
                work = partial(_in_image, detector, {**options, "threads": 1})
                for name, result in zip(names, workers.map(work, reachable(workers, names)), strict=True):
                    yield replace(result, source=name)
        elif len(names := list(group)) < cores or cores == 1:
            yield from _in_few_images(detector, names, options, cores)
        else:
            for large, alike in groupby(names, is_large):
                work = partial(_in_image, detector, {**options, "threads": cores if large else 1})
                yield from (SERIAL if large else Threads(cores)).map(work, alike)


def is_large(file: str) -> bool:
    """Such images are decoded one at a time, and their tiles share the threads."""
    try:
        width, height = image_size(file)
    except HingeboxError:  # named when it comes to be searched
        return False
    return width * height > decoding.LARGE_PIXELS


def _in_few_images(
    detector: "Detector", files: list[str], options: Mapping[str, Any], cores: int
) -> Iterator[Result]:
    workers = 1 if cores == 1 or any(map(is_large, files)) else len(files)
    return Threads(workers).map(partial(_in_image, detector, {**options, "threads": cores // workers}), files)


def _in_image(detector: "Detector", options: Mapping[str, Any], file: Any) -> Result:
    try:
        return Result(str(file), detector.detect(file, **options))
    except HingeboxError as error:
        return _failure(str(file), error)


def _in_video(detector: "Detector", file: str, options: Mapping[str, Any], cores: int) -> Iterator[Result]:
    damage = []
    settings: dict[str, Any] = {**options, "page": None, "threads": 1}

    def frames() -> Iterator[VideoFrame]:
        try:
            yield from read_frames(file)
        except HingeboxError as error:  # the frames before it are still being searched
            damage.append(error)

    def in_frame(frame: VideoFrame) -> Result:
        return Result(file, detector.detect(frame.pixels, **settings), "", *frame)

    try:
        yield from Threads(cores).map(in_frame, frames())
    except HingeboxError as error:
        damage.append(error)
    if damage:
        yield _failure(file, damage[-1])


def _failure(file: str, error: HingeboxError) -> Result:
    return Result(file, None, str(error) if file in str(error) else f"{file}: {error}")
