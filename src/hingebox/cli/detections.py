"""Where ``detect`` puts what it finds: CSV rows, label files and drawings."""

import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from PIL import Image, PngImagePlugin

from hingebox.boxes import Array, Boxes
from hingebox.cli import console
from hingebox.data.dataset import Dataset
from hingebox.data.formats.table import to_csv
from hingebox.data.writing import check_targets, layout_for, refuse_existing, refuse_inputs, write_dataset
from hingebox.report.drawing import draw
from hingebox.storage import check_writable, replacing

_COLUMNS = ("image", "label", "score", "confidence", "x0", "y0", "x1", "y1")
_FURTHER_COLUMNS = ("component", "visible", "angle")
_DRAWING_MARK = "Drawn by hingebox"
Results = Iterable[tuple[str, Boxes]]


def write_csv(results: Results, output: Path | None) -> None:
    """Rows go out as each image is done; a file takes its name only when it is whole."""
    with ExitStack() as stack:
        stream = stack.enter_context(stack.enter_context(replacing(output)).open("wb")) if output else None
        for text in _csv_texts(results):
            (stream or sys.stdout.buffer).write(text.encode(errors="surrogateescape"))
            (stream or sys.stdout.buffer).flush()


def _csv_texts(results: Results) -> Iterator[str]:
    further = None
    for image, boxes in results:
        if not len(boxes):
            continue
        if further is None:  # only a detection shows which extras the model has
            further = [name for name in _FURTHER_COLUMNS if name in boxes.extras]
            yield to_csv([[*_COLUMNS, *further]])
        numbers = [boxes.score.round(4), boxes.confidence.round(4), *boxes.xyxy.round(2).T]
        numbers += [boxes.extras[name].astype(float).round(3) for name in further]
        columns = [["" if math.isnan(value) else value for value in column.tolist()] for column in numbers]
        if "component" in further:
            columns[6] = boxes.extras["component"].tolist()
        yield to_csv((image, *row) for row in zip(boxes.label.tolist(), *columns, strict=True))
    if further is None:
        yield to_csv([_COLUMNS])


class Destination:
    """Refuses a place that cannot or may not be written, before any work is done."""

    def __init__(
        self,
        output: str | None,
        format: str,
        names: dict[str, str],
        classes: Sequence[str],
        model: str,
        overwrite: bool,
    ) -> None:
        self._format, self._names, self._classes, self._overwrite = format, names, list(classes), overwrite
        self._output = Path(output) if output else None
        if self._output and format == "csv" and not self._output.is_dir():
            refuse_inputs([self._output], [model, *names])
            refuse_existing([self._output], overwrite)
            check_writable(self._output)
        elif self._output:
            layout = layout_for(self._output, format, flat=True)
            targets = check_targets(layout, list(names.values()), self._classes, overwrite)
            refuse_inputs(targets, [model, *names])
            self._output = targets[0] if format == "csv" else self._output

    def write(self, results: Results) -> None:
        if self._format == "csv" or self._output is None:
            write_csv(results, self._output)
        elif found := {image: Boxes(b.xyxy, b.label, b.score, extras=b.extras) for image, b in results}:
            data = Dataset(
                found, found.values(), self._classes, names=[self._names[image] for image in found]
            )
            for loss in write_dataset(data, self._output, self._format, flat=True, overwrite=self._overwrite):
                console.note(loss)


class Drawings:
    """A picture for each image. Of the files already in the folder, only earlier drawings are replaced."""

    def __init__(self, folder: str, names: dict[str, str], overwrite: bool) -> None:
        self._paths = {
            image: Path(folder, name if name.lower().endswith((".jpg", ".jpeg", ".png")) else f"{name}.png")
            for image, name in names.items()
        }
        refuse_inputs(self._paths.values(), names)
        refuse_existing((path for path in self._paths.values() if not _is_drawing(path)), overwrite)
        check_writable(next(iter(self._paths.values())))

    def save(self, image: str, pixels: Array, boxes: Boxes) -> None:
        mark = PngImagePlugin.PngInfo()
        mark.add_text("Comment", _DRAWING_MARK)
        picture: Image.Image = draw(pixels, boxes)
        with replacing(self._paths[image]) as scratch:
            picture.save(scratch, quality=92, comment=_DRAWING_MARK, compress_level=1, pnginfo=mark)


def _is_drawing(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return _DRAWING_MARK.encode() in stream.read(256)
