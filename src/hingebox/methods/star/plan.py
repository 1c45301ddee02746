"""All that the labels and options decide before any weight is learned."""

import math
from dataclasses import replace

import numpy as np

from hingebox.boxes import Array
from hingebox.data.dataset import Dataset
from hingebox.evaluation.label_share import CROWDED
from hingebox.features.hog import Hog
from hingebox.features.network.templates import NetworkFeatures
from hingebox.features.pyramid import PyramidSpec
from hingebox.methods.star.copies import copy_count
from hingebox.methods.star.design import PLENTY, design, part_count
from hingebox.methods.star.model import StarModel
from hingebox.methods.star.options import PartsOptions, RigidOptions, TruncationOptions
from hingebox.methods.star.orientation import orient
from hingebox.methods.star.schedule import rounds
from hingebox.methods.star.template import Template
from hingebox.methods.star.views import (
    NO_SIZES,
    cut_views,
    labelled_objects,
    make_views,
    mirrored_objects,
    one_target_each,
)

_ROTATIONS = 16
_ENOUGH_OVERLAP = 0.7
_OVERHANG, _WIDE_OVERHANG = 0.3, 0.5
_OFTEN_CUT = 0.15
"""The share of a class's objects that touch their image's edge."""
_LEAST_STIFFNESS = (0.02, 0.002)
_NEGATIVE_OVERLAP = (0.45, 0.3)
"""For most classes, and for one with plenty of objects that stand apart."""
_BASE_NEED = 300
_VALIDATED_HITS, _HITS_AN_OBJECT = 40_000, 200
_COST = 0.12
"""Of a slack, were there one object. Parts, with a longer ψ, take less; structured training, with few slacks, more."""


class Plan:
    def __init__(
        self, data: Dataset, options: RigidOptions, seed: int, network: NetworkFeatures | None = None
    ) -> None:
        self.options = options
        self.parts = options if isinstance(options, PartsOptions) else None
        switches = options if isinstance(options, TruncationOptions) else None
        self.objects = labelled_objects(data)
        roundness = orient(self.objects, data.boxes, len(data.classes)) if options.rotations else ()
        targets = self.objects[self.objects["target"]]
        self._by_class = [targets[targets["label"] == label] for label in range(len(data.classes))]
        designs = [design(own, options) for own in self._by_class]

        features = network or Hog(colour=options.colour is not False)
        self.templates = [
            Template(
                label,
                features,
                each.aspects,
                options.mirror and not network,
                _WIDE_OVERHANG if _share_cut(own, data.sizes) > _OFTEN_CUT else _OVERHANG,
                least_stiffness=_LEAST_STIFFNESS[len(own) >= PLENTY],
            )
            for label, (each, own) in enumerate(zip(designs, self._by_class, strict=True))
        ]
        self.blank = StarModel(
            classes=tuple(data.classes),
            size_ranges=tuple(each.sizes for each in designs),
            components=(),
            spec=PyramidSpec(features, options.levels_per_octave or (3 if network else 5)),
            displacement=None if self.parts and self.parts.unbounded else 4,
            rotations=_ROTATIONS if options.rotations else 1,
            roundness=roundness,
        )
        across = np.sqrt([math.prod(each.aspects[0].box) for each in designs]) * (2 if self.parts else 1)
        self.views = make_views(data.sizes, self.objects, self.blank.size_ranges, across)
        if network and options.mirror:
            flipped = mirrored_objects(self.objects, data.sizes)
            views = make_views(data.sizes, flipped, self.blank.size_ranges, across)
            self.views += [
                replace(view, number=view.number + len(self.views), mirrored=True) for view in views
            ]
            self.objects = np.concatenate([self.objects, flipped], dtype=flipped.dtype)
        # Roots alone gain nothing from copies, and networks and angles are too slow. Copies also raise every
        # score, and crops have no surroundings to hold the false ones down.
        unsuited = network or options.rotations or options.structured or self.objects["crop"].all()
        self.copies = [copy_count(len(own)) if self.parts and not unsuited else 0 for own in self._by_class]
        """For each class, the stretched copies of each object."""
        self.enough_overlap = _ENOUGH_OVERLAP
        if switches:
            self._switch(switches, seed)

    def _switch(self, switches: TruncationOptions, seed: int) -> None:
        overhang = _WIDE_OVERHANG * switches.truncation
        self.templates = [
            replace(each, overhang=overhang, counts_hidden=True, occlusion=switches.occlusion)
            for each in self.templates
        ]
        if not switches.alignment:
            self.enough_overlap = 1.0
        if switches.truncation:
            self.views += cut_views(self.views, len(self.objects), np.random.default_rng(seed))
        if switches.structured and not switches.several:
            self.views = one_target_each(self.views)

    @property
    def perhaps_partial(self) -> list[int]:
        """The classes that may be only partly labelled."""
        crowded = map(_is_crowded, self._by_class)
        stated = self.options.partial_labels
        return [label for label, each in enumerate(crowded) if (each if stated is None else stated)]

    def negative_overlap(self, label: int) -> float:
        """A window is a negative example if its IoU with every object of the class is below this.

        Near misses teach placement where little else does, but hold back a class that varies much.
        """
        own = self._by_class[label]
        return _NEGATIVE_OVERLAP[len(own) >= PLENTY and not _is_crowded(own)]

    def rounds(self, views: int) -> list[list[int]]:
        return rounds(views, bool(self.parts), self.options.rotations)

    @property
    def most_hits(self) -> Array:
        """Positions that validation takes of each class. Near its floor, a weak model has hundreds of thousands."""
        crowds = np.array([np.bincount(own["image"]).max() for own in self._by_class])
        return _VALIDATED_HITS // len(crowds) + _HITS_AN_OBJECT * crowds

    def share_of_examples(self, label: int) -> float:
        """Support vectors grow with a class's objects, from a base that any class needs."""
        needs = [len(own) * (1 + self.copies[k]) + _BASE_NEED for k, own in enumerate(self._by_class)]
        return needs[label] / sum(needs)

    def shares_of_c(self, label: int) -> int:
        """The structured objective divides C among its slacks; the latent SVM gives each all of it."""
        if not self.options.structured:
            return 1
        return sum(len(view.targets(label)) + 1 for view in self.views if view.sizes[label] != NO_SIZES)

    def first_c(self, label: int) -> float:
        """Fewer objects need more weight each, to hold their own against the regulariser."""
        cost = _COST * (0.5 if self.parts else 1) * (4 if self.options.structured else 1)
        return self.options.C or cost / math.sqrt(len(self._by_class[label])) * self.shares_of_c(label)

    def describe(self, label: int) -> str:
        template, (low, high), shapes = self.templates[label], self.blank.size_ranges[label], []
        for aspect in template.aspects:
            parts = f" with {self.parts.parts or part_count(aspect)} parts" if self.parts else ""
            shapes.append(f"{aspect.box[1]}x{aspect.box[0]} cells{parts}")
        shapes += ["mirrored"] * template.mirror
        return (
            f"{self.blank.classes[label]}: templates of {', '.join(shapes)}; sizes {low:.0f} to {high:.0f} px"
        )


def _is_crowded(objects: Array) -> bool:
    return len(objects) >= CROWDED * len(set(objects["image"].tolist()))


def _share_cut(objects: Array, image_sizes: Array) -> float:
    gaps = np.minimum(objects["box"][:, :2], image_sizes[objects["image"]] - objects["box"][:, 2:])
    return float(((gaps.min(axis=1) < 3) & ~objects["crop"]).mean())
