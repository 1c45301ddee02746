"""What users may fix instead of letting the data choose. ``None`` leaves the choice to training."""

from dataclasses import dataclass

from hingebox.methods.options import option

LINEAR_KERNELS = ("linear", "spatial-pyramid")
ADDITIVE_KERNELS = ("chi2", "intersection", "pyramid-match")
MOST_LEVELS = 5
MOST_BRANCHES = 30  # a vocabulary tree's nodes are numbered in 16 bits
ZOOMS = (1 / 256, 8.0)


@dataclass(frozen=True)
class SubwindowOptions:
    C: float | None = option(None, "Weight of training errors against small weights.")
    kernel: str = option(
        "spatial-pyramid",
        "How the words in two boxes are compared.",
        choices=LINEAR_KERNELS + ADDITIVE_KERNELS,
    )
    descriptor: str = option(
        "sift", "The style of local descriptor; a network replaces it.", choices=("sift", "surf")
    )
    colour: bool = option(True, "Add mean colours to descriptors; not to a network's.")
    words: int = option(1000, "Visual words; rounded to a cube.", range=(8, MOST_BRANCHES**3))
    levels: int = option(3, "Spatial pyramid levels, of 1, 2, 4, ... bins a side.", range=(1, MOST_LEVELS))
    zoom: float | None = option(None, "Resize images by this factor before describing them.", range=ZOOMS)
    cells: int = option(16, "Places for a box's edge along the side of a typical object.", range=(2, 1000))
    mirror: bool = option(True, "Also train on mirrored images.")
    structured: bool = option(True, "Learn to output the box, not to classify true against sampled boxes.")
    rerank: bool = option(False, "Score the boxes found again, with a χ² classifier.")
