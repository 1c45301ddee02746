"""What users may fix instead of letting the data choose. ``None`` leaves the choice to training."""

from dataclasses import dataclass

from hingebox.methods.options import option


@dataclass(frozen=True)
class PooledOptions:
    C: float | None = option(None, "Weight of training errors against small weights.")
    zoom: float | None = option(
        None, "Resize images by this factor before describing them.", range=(1 / 256, 8)
    )
    image_cells: int | None = option(
        None, "Resize each image to about this many of the network's cells.", range=(16, 10_000)
    )
    views: int | None = option(None, "Flipped, rescaled and relit views of each image.", range=(1, 32))
    mirror: bool = option(True, "Also train on mirrored images.")
