"""What users may fix instead of letting the data choose. ``None`` leaves the choice to training."""

from dataclasses import dataclass

from hingebox.methods.options import option


@dataclass(frozen=True)
class RigidOptions:
    C: float | None = option(None, "Weight of training errors against small weights.")
    components: int | None = option(None, "Templates a class, before mirroring.", range=(1, 8))
    filter_size: int | None = option(None, "Cells across a square object.", range=(3, 20))
    min_size: float | None = option(
        None, "Smallest object to find: the square root of its area, in pixels.", range=(4, 1e6)
    )
    max_size: float | None = option(None, "Largest object to find.", range=(4, 1e6))
    levels_per_octave: int | None = option(
        None, "Scales searched for each doubling of size: 5, or 3 with a network.", range=(1, 32)
    )
    colour: bool | None = option(None, "Use colour and contrast beside HOG; a network sees colour anyway.")
    mirror: bool = option(True, "Share each template with its mirror image.")
    rotations: bool = option(False, "Find objects at any angle, and report it.")
    partial_labels: bool | None = option(None, "Only some of the objects in an image are labelled.")
    structured: bool = option(False, "Train to rank true boxes above wrong ones, not to classify windows.")
    rescaling: str = option("slack", "How structured training weighs the loss.", choices=("slack", "margin"))
    loss: str = option("hit", "Structured loss: wrong below IoU 0.5, or 1 − IoU.", choices=("hit", "overlap"))


@dataclass(frozen=True)
class PartsOptions(RigidOptions):
    parts: int | None = option(None, "Parts a template.", range=(1, 16))
    unbounded: bool = option(False, "Let parts move any distance, not at most 4 cells.")


@dataclass(frozen=True)
class TruncationOptions(RigidOptions):
    structured: bool = option(True, RigidOptions.__dataclass_fields__["structured"].metadata["help"])
    several: bool = option(True, "Count a box on any labelled object as right.")
    alignment: bool = option(True, "Let training boxes shift and rescale to fit a template.")
    truncation: bool = option(True, "Let templates leave the image.")
    occlusion: bool = option(True, "Let a side or the bottom of a template be hidden.")
