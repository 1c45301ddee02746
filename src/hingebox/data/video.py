"""Frames from a video file, and to one, through PyAV."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hingebox.boxes import Array
from hingebox.data.decoding import check_size
from hingebox.data.tree import suffix_of
from hingebox.errors import HingeboxError, needing

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".ogv"}
    | {".mpg", ".mpeg", ".ts", ".mts", ".m2ts"}
)
# FFmpeg goes by content, and its playlist formats would open whatever files and addresses they list.
_CONTAINERS = {"format_whitelist": "mov,matroska,avi,asf,flv,ogg,mpeg,mpegts,mpegvideo"}
_BT601 = 6
"""What FFmpeg converts RGB by; unless it is stated, players guess from the size."""
_TICK = Fraction(1, 90_000)
_SECONDS_UNACCOUNTED = 1.0


class VideoFrame(NamedTuple):
    number: int
    time: float
    """Seconds from the first frame."""
    pixels: Array


def is_video(path: str) -> bool:
    return suffix_of(path) in VIDEO_SUFFIXES


def require_av() -> Any:
    with needing("video", "video"):
        import av
    return av


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[Any]:
    av = require_av()
    try:
        # An open file keeps FFmpeg from reading the name as an address.
        with (
            Path(path).open("rb") as file,
            av.open(file, options=_CONTAINERS) as video,
        ):
            yield video
    except av.FFmpegError as error:
        raise HingeboxError(
            f"cannot read {path}: it is damaged or is not a video ({error.strerror})"
        ) from error
    except (OSError, HingeboxError) as error:
        raise HingeboxError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def read_frames(path: str | os.PathLike[str]) -> Iterator[VideoFrame]:
    """Each frame as a player shows it: RGB, upright, with square pixels. Damage is raised when it is reached."""
    with _opened(path) as video:
        stream = video.streams.best("video")
        if stream is None:
            raise HingeboxError("it has no pictures")
        # Frame threads would hide a decoder's errors, and the cores are busy detecting.
        stream.cctx.thread_count = 1
        step, stretch = 1 / float(stream.guessed_rate or 25), float(stream.sample_aspect_ratio or 1)
        number, start, time = -1, None, -step
        for number, frame in enumerate(video.decode(stream)):
            if frame.time is not None and start is None:
                start = frame.time - (time + step)
            # Some containers keep no times, or keep them in the order of decoding.
            stated = -np.inf if frame.time is None else frame.time - start
            time = stated if stated > time and video.format.name != "avi" else time + step
            width = round(frame.width * stretch)
            check_size(width, frame.height)
            pixels = frame.to_ndarray(format="rgb24", width=width, height=frame.height)
            yield VideoFrame(number, time, np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90))))
        stated = _stated_seconds(video, stream)
        if number < 0 or (stated - time > _SECONDS_UNACCOUNTED + 2 * step and number + 1 != stream.frames):
            raise HingeboxError(f"it is cut short, at {time + step:.1f} of its {stated:.1f} s")


def _stated_seconds(video: Any, stream: Any) -> float:
    if video.format.name == "avi":
        return float(stream.frames * stream.time_base)
    if stream.duration:
        return float(stream.duration * stream.time_base)
    # The whole file's length may be that of a longer sound track.
    return (video.duration or 0) / 1e6 * (len(video.streams) == 1)


def frame_count(path: str | os.PathLike[str]) -> int:
    """About how many frames there are; 0 if the file does not say or cannot be read."""
    try:
        with _opened(path) as video:
            stream = video.streams.best("video")
            return (
                stream.frames or round((video.duration or 0) / 1e6 * (stream.guessed_rate or 0))
                if stream
                else 0
            )
    except HingeboxError:
        return 0


def video_comment(path: str | os.PathLike[str]) -> str:
    try:
        with _opened(path) as video:
            return video.metadata.get("comment", "")
    except HingeboxError:
        return ""


@contextmanager
def writing_video(path: Path, comment: str) -> Iterator[Callable[[Array, float], None]]:
    """Yields a function that adds RGB pixels, at a time in seconds, to an H.264 MP4 file."""
    av = require_av()
    with path.open("wb") as file, av.open(file, "w", format="mp4") as video:
        video.metadata["comment"] = comment
        stream = video.add_stream("h264", options={"preset": "veryfast", "crf": "20"})
        codec = stream.cctx
        codec.pix_fmt, codec.time_base, codec.thread_count, codec.colorspace = "yuv420p", _TICK, 1, _BT601
        last = -1

        def add(pixels: Array, time: float) -> None:
            nonlocal last
            height, width, _ = pixels.shape
            # Players need even sides.
            even = np.pad(pixels, [(0, height % 2), (0, width % 2), (0, 0)], "edge")
            if last < 0:
                codec.height, codec.width = even.shape[:2]
            frame = av.VideoFrame.from_ndarray(even, format="rgb24")
            last = max(round(time / _TICK), last + 1)
            frame.pts, frame.time_base = last, _TICK
            video.mux(stream.encode(frame))

        yield add
        video.mux(stream.encode(None))
