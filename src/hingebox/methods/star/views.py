"""The training images as the scan sees them: in tiles if large, and only at the sizes that matter."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hingebox.boxes import Array, Boxes, area, clip, sides
from hingebox.data.crops import crop_border
from hingebox.data.dataset import Dataset
from hingebox.features.pyramid import CELL
from hingebox.features.rotation import Frame
from hingebox.methods.model import SizeRange
from hingebox.methods.star.tiling import cores, holds_centre

OBJECT = np.dtype(
    [
        ("key", np.int64),
        ("image", np.int64),
        ("label", np.int64),
        ("box", float, 4),
        ("sides", float, 2),  # width and height when upright
        ("angle", float),  # NaN if unknown
        ("first_angle", float),  # to warp it by at the start; NaN leaves it out of the start
        ("target", bool),  # else it only shields what overlaps it from being called wrong
        ("crowd", bool),
        ("crop", bool),  # it is its whole image, so nothing is known of its surroundings
    ],
    align=True,
)
Region = tuple[int, int, int, int]
NO_SIZES = (math.inf, 0.0)
_CROP_REACH = 0.7
"""Of an object's longer side: room for context, for parts to move, and for an occluded half."""
_FULL_RANGE_EVERY = 4
_CUT_SHARES = (0.15, 0.5)
_MOST_CUTS = 600
_MOST_CELLS = 160_000
"""On a tile's finest level; a view's whole pyramid is held while its windows are chosen."""


@dataclass(frozen=True, eq=False)
class View:
    number: int
    image: int
    region: Region
    objects: Array
    """`OBJECT` records, in the region's own coordinates."""
    sizes: tuple[SizeRange, ...]
    """For each class, where to look for its false alarms."""
    is_tile: bool = False
    mirrored: bool = False
    """Of the flipped image, for features that cannot mirror a template."""
    stretched_to: tuple[int, int] | None = None
    """The width and height at which the region is scanned. Its objects are then in those pixels."""

    def frame(self, angle: float = 0.0) -> Frame:
        x0, y0, x1, y1 = self.region
        width, height = self.stretched_to or (x1 - x0, y1 - y0)
        return Frame(width, height, angle)

    def within(self, region: Region, objects: Array) -> "View":
        x0, y0, x1, y1 = np.add(region, self.region[:2] * 2).tolist()
        return replace(self, region=(x0, y0, x1, y1), objects=objects)

    def targets(self, label: int) -> Array:
        return self.objects[self.objects["target"] & (self.objects["label"] == label)]


def labelled_objects(data: Dataset) -> Array:
    """The `OBJECT` records of all images, upright; an object's key is its row."""
    boxes = Boxes.concatenate(data.boxes)
    objects = np.zeros(len(boxes), OBJECT)
    objects["key"], objects["image"] = (
        np.arange(len(boxes)),
        np.repeat(np.arange(len(data)), [len(each) for each in data.boxes]),
    )
    objects["label"] = [data.classes.index(name) for name in boxes.label]
    objects["box"], objects["sides"], objects["angle"] = boxes.xyxy, sides(boxes.xyxy), np.nan
    objects["target"], objects["crowd"] = ~boxes.difficult, boxes.extras.get("crowd", False)
    crops = [crop_border(each.xyxy, *size) > 0 for each, size in zip(data.boxes, data.sizes, strict=True)]
    objects["crop"] = np.array(crops)[objects["image"]]
    return objects


def mirrored_objects(objects: Array, image_sizes: Array) -> Array:
    """The same objects in the flipped images, under keys of their own."""
    flipped = objects.copy()
    flipped["key"] += len(objects)
    flipped["box"][:, ::2] = image_sizes[objects["image"], :1] - objects["box"][:, 2::-2]
    flipped["angle"], flipped["first_angle"] = -objects["angle"], -objects["first_angle"]
    return flipped


def make_views(
    image_sizes: Array, objects: Array, sizes: Sequence[SizeRange], finest_cells: Array
) -> list[View]:
    """``finest_cells`` is, for each class, how many of the finest cells span its object."""
    spans = np.sqrt(np.prod(image_sizes, axis=1, dtype=float))
    targets = objects[objects["target"]]
    shares = np.sqrt(area(targets["box"])) / spans[targets["image"]] * ~targets["crop"]
    # Where objects always fill much of their image, a large image's finest levels hold only background.
    # Detection still looks there, so they are mined in some labelled images and in all others.
    least_shares = [np.quantile(shares[targets["label"] == k], 0.02) / 1.5 for k in range(len(sizes))]
    views: list[View] = []
    tables = np.split(objects, np.searchsorted(objects["image"], np.arange(1, len(image_sizes))))
    for image, ((width, height), table) in enumerate(zip(image_sizes.tolist(), tables, strict=True)):
        if border := crop_border(table["box"], width, height):
            moved, region = table.copy(), (-border, -border, width + border, height + border)
            moved["box"] += border
            views.append(View(len(views), image, region, moved, tuple(sizes)))
            continue
        span = spans[image] if table["target"].any() and image % _FULL_RANGE_EVERY else 0
        own = tuple(
            (min(max(low, share * span), high), high)
            for (low, high), share in zip(sizes, least_shares, strict=True)
        )
        cell = min(low / across for (low, _), across in zip(own, finest_cells, strict=True))
        largest = (table["box"][:, 2:] - table["box"][:, :2])[table["target"]].max(initial=0)
        for region, inside in _tiles(
            width, height, table, max(cell * math.sqrt(_MOST_CELLS), 4 * largest), largest
        ):
            views.append(
                View(len(views), image, region, inside, own, is_tile=region != (0, 0, width, height))
            )
    return views


def _tiles(
    width: int, height: int, objects: Array, side: float, overlap: float
) -> Iterator[tuple[Region, Array]]:
    """Each object is a target in the one tile that holds its centre, which then holds all of it."""
    if width * height <= side**2:
        yield (0, 0, width, height), objects
        return
    reach = math.ceil(0.75 * overlap)
    for core in cores(width, height, side - 2 * reach):
        tile = objects.copy()
        tile["target"] &= holds_centre(core, objects["box"])
        yield _cropped(tile, core, reach, width, height)


def _cropped(objects: Array, core: Array, reach: float, width: int, height: int) -> tuple[Region, Array]:
    """The region within ``reach`` of a box, and the objects that it shows."""
    x0, y0, x1, y1 = map(int, clip(core + np.multiply(reach, (-1, -1, 1, 1)), width, height))
    moved = objects.copy()
    moved["box"] = clip(objects["box"] - (x0, y0, x0, y0), x1 - x0, y1 - y0)
    return (x0, y0, x1, y1), moved[area(moved["box"]) > 0]


def around_targets(view: View) -> list[View]:
    """Views that hold each target once and nothing else. Sparse objects get a crop each, which scans faster."""
    frame, together, views = view.frame(), [], []
    for label in range(len(view.sizes)):
        targets = view.targets(label)
        reaches = _CROP_REACH * targets["sides"].max(axis=1) + CELL
        if (targets["sides"] + 2 * reaches[:, None]).prod(axis=1).sum() > 0.4 * frame.width * frame.height:
            together.append(targets)
            continue
        for row, reach in enumerate(reaches):
            region, target = _cropped(targets[[row]], targets["box"][row], reach, frame.width, frame.height)
            views.append(view.within(region, target))
    return [*views, replace(view, objects=np.concatenate(together, dtype=OBJECT))] if together else views


def cut_views(views: Sequence[View], first_key: int, random: np.random.Generator) -> list[View]:
    """For each target, up to a limit, a crop whose edge cuts part of it off: few sets show enough truncated objects."""
    cuts: list[View] = []
    share = _MOST_CUTS / first_key
    for view in views:
        frame = view.frame()
        for row in np.flatnonzero(view.objects["target"] & (random.random(len(view.objects)) < share)):
            objects, box = view.objects.copy(), view.objects["box"][row]
            side, reach = random.integers(4), _CROP_REACH * objects["sides"][row].max()
            core = box + np.multiply(reach, (-1, -1, 1, 1))
            core[side] = box[side] + random.uniform(*_CUT_SHARES) * (box[(side + 2) % 4] - box[side])
            objects["target"] = np.arange(len(objects)) == row
            objects["key"][row], objects["first_angle"][row] = first_key + len(cuts), np.nan
            region, objects = _cropped(objects, core, 0, frame.width, frame.height)
            objects["sides"] = sides(objects["box"])
            if objects["target"].any():
                (target,) = objects[objects["target"]]
                # The uncut view already offers the much smaller windows.
                low, high = view.sizes[target["label"]]
                own = (min(max(low, math.sqrt(area(box)) / 3), high), high)
                sizes = tuple(own if k == target["label"] else NO_SIZES for k in range(len(view.sizes)))
                cuts.append(replace(view.within(region, objects), number=len(views) + len(cuts), sizes=sizes))
    return cuts


def one_target_each(views: Sequence[View]) -> list[View]:
    """A copy of a view for each of its targets, with the others of that class unlabelled."""
    singles: list[View] = []
    for view in views:
        objects = view.objects
        targets = [
            np.flatnonzero(objects["target"] & (objects["label"] == k)) for k in range(len(view.sizes))
        ]
        for rank in range(max(1, *map(len, targets))):
            kept = ~objects["target"]
            kept[[rows[rank] for rows in targets if rank < len(rows)]] = True
            sizes = tuple(
                size if rank < max(len(rows), 1) else NO_SIZES
                for size, rows in zip(view.sizes, targets, strict=True)
            )
            singles.append(replace(view, number=len(singles), objects=objects[kept], sizes=sizes))
    return singles
