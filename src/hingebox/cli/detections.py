"""Where ``detect`` puts what it finds: CSV rows of detections or of counts, or label files."""

import math
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from hingebox.boxes import Boxes
from hingebox.cli import console
from hingebox.data.dataset import Dataset
from hingebox.data.formats.table import to_csv
from hingebox.data.video import is_video
from hingebox.data.writing import check_targets, layout_for, refuse_existing, refuse_inputs, write_dataset
from hingebox.detector.streaming import Result
from hingebox.errors import HingeboxError
from hingebox.storage import check_writable, replacing

_COLUMNS = ("image", "label", "score", "confidence", "x0", "y0", "x1", "y1")
_FURTHER_COLUMNS = ("component", "visible", "angle")
_COUNT_COLUMNS = ("image", "label", "count", "error")
_VIDEO_COLUMNS = ("frame", "time")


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
        self._video_columns = _VIDEO_COLUMNS * any(map(is_video, names))
        if self._video_columns and format != "csv":
            raise HingeboxError(f"{format} labels belong to image files; write a video's detections as CSV")
        if self._output and format == "csv" and not self._output.is_dir():
            refuse_inputs([self._output], [model, *names])
            refuse_existing([self._output], overwrite)
            check_writable(self._output)
        elif self._output:
            layout = layout_for(self._output, format, flat=True)
            targets = check_targets(layout, list(names.values()), self._classes, overwrite)
            refuse_inputs(targets, [model, *names])
            self._output = targets[0] if format == "csv" else self._output

    def write(self, results: Iterable[Result]) -> None:
        if self._format == "csv" or self._output is None:
            self._write_texts(self._detection_rows(results))
        elif found := {
            result.source: result.boxes.replace(parts=None, confidence=math.nan)
            for result in results
            if result.boxes is not None
        }:
            data = Dataset(
                found, found.values(), self._classes, names=[self._names[image] for image in found]
            )
            for loss in write_dataset(data, self._output, self._format, flat=True, overwrite=self._overwrite):
                console.note(loss)

    def write_counts(self, results: Iterable[Result]) -> None:
        self._write_texts(self._count_rows(results))

    def _write_texts(self, texts: Iterable[str]) -> None:
        """Rows go out as each image is done; a file takes its name only when it is whole."""
        with ExitStack() as stack:
            stream = sys.stdout.buffer
            if self._output:
                stream = stack.enter_context(stack.enter_context(replacing(self._output)).open("wb"))
            for text in texts:
                stream.write(text.encode(errors="surrogateescape"))
                stream.flush()

    def _moment(self, result: Result) -> Sequence[object]:
        values = (result.frame, result.time) if self._video_columns else ()
        return ["" if value is None else round(value, 3) for value in values]

    def _count_rows(self, results: Iterable[Result]) -> Iterator[str]:
        yield to_csv([_COUNT_COLUMNS + self._video_columns])
        for result in results:
            counts = Counter([] if result.boxes is None else result.boxes.label.tolist())
            yield to_csv(
                [
                    result.source,
                    name,
                    "" if result.error else counts[name],
                    result.error,
                    *self._moment(result),
                ]
                for name in self._classes
            )

    def _detection_rows(self, results: Iterable[Result]) -> Iterator[str]:
        further = None
        for result in results:
            if not (boxes := result.boxes):
                continue
            if further is None:  # only a detection shows which extras the model has
                further = [name for name in _FURTHER_COLUMNS if name in boxes.extras]
                yield to_csv([[*_COLUMNS, *further, *self._video_columns]])
            moment = self._moment(result)
            yield to_csv((result.source, *row, *moment) for row in _rows(boxes, further))
        if further is None:
            yield to_csv([_COLUMNS + self._video_columns])


def _rows(boxes: Boxes, further: list[str]) -> Iterator[tuple[object, ...]]:
    numbers = [boxes.score.round(4), boxes.confidence.round(4), *boxes.xyxy.round(2).T]
    numbers += [boxes.extras[name].round(3) for name in further]
    columns = [["" if math.isnan(value) else value for value in column.tolist()] for column in numbers]
    return zip(boxes.label.tolist(), *columns, strict=True)
