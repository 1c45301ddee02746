"""Pictures and pages carry a mark, so that making one again replaces it but never a file of the user's."""

import os
from collections.abc import Iterable
from pathlib import Path

from PIL import Image, PngImagePlugin

from hingebox.data.video import is_video, video_comment
from hingebox.data.writing import refuse_existing, refuse_inputs
from hingebox.storage import check_writable, replacing

MARK = "Drawn by hingebox"
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png")


def check_places(paths: list[Path], inputs: Iterable[str], overwrite: bool) -> None:
    """Refuse, before any work is done, places that cannot or may not be written."""
    refuse_inputs(paths, inputs)
    refuse_existing((path for path in paths if path.is_file() and not _is_marked(path)), overwrite)
    check_writable(paths[0])


def save_picture(picture: Image.Image, path: str | os.PathLike[str]) -> None:
    mark = PngImagePlugin.PngInfo()
    mark.add_text("Comment", MARK)
    with replacing(path) as scratch:
        picture.save(scratch, quality=92, comment=MARK, compress_level=1, pnginfo=mark)


def _is_marked(path: Path) -> bool:
    if is_video(path.name):
        return video_comment(path) == MARK
    with path.open("rb") as stream:
        return MARK.encode() in stream.read(256)
