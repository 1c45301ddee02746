"""How a detector shows itself in a notebook."""

from contextlib import suppress

from hingebox.detector.detector import Detector
from hingebox.errors import HingeboxError
from hingebox.report.drawing import data_address
from hingebox.report.tables import as_html, detector_rows

_MOST_CLASSES_DRAWN = 4


def detector_html(detector: Detector) -> str:
    html = as_html(detector_rows(detector))
    with suppress(HingeboxError):  # not every kind of model has filters
        picture = detector.draw_filters(detector.classes[:_MOST_CLASSES_DRAWN])
        html += (
            f'<img alt="The learned filters" style="max-width:100%" src="{data_address(picture, "jpeg")}">'
        )
    return html
