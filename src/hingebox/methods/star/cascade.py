"""The fast search of a pyramid."""

from functools import partial

import numpy as np

from hingebox.boxes import Array
from hingebox.features.hog import Hog
from hingebox.features.pyramid import Pyramid
from hingebox.methods.star.scan import COMPONENT, Plans, Scanner
from hingebox.parallel import Executor
from hingebox.search.cascade import Chain, StarCascade


class Cascade:
    """*Pruning* is ``[component, stage]``: what a window's estimate must beat for its next part to be placed."""

    def __init__(self, scanner: Scanner, displacement: int) -> None:
        self.scanner, components, features = scanner, scanner.components, scanner.spec.features
        assert isinstance(features, Hog)
        parts = [part for c in components for part in c.parts]
        # The strongest come first. Rounding gives a part and its mirror image the same turn.
        strengths = np.array([*(np.linalg.norm(part.astype(float)) for part in parts), -1]).round(9)
        slots = np.argsort(-strengths[scanner.part_numbers], axis=1, kind="stable")
        self._turns = np.argsort(slots, axis=1)
        self._stars = StarCascade(
            [c.root for c in components],
            parts,
            scanner.deformation,
            np.concatenate([c.anchors for c in components]).astype(np.int64),
            np.take_along_axis(scanner.part_numbers, slots, axis=1),
            displacement,
            features.origin,
            scanner.margin,
            features.outside,
            features.ceilings,
        )
        self._plans: Plans[Chain] = Plans()

    def _plan(self, chain: range, sizes: Array, levels: Array) -> Chain:
        spans, roots = self.scanner.spans(chain, sizes, levels), self.scanner.root_sizes
        # Only roots whose middle is in the image, or within a cell of it.
        np.maximum(spans[..., 0], -(roots // 2) - 1, out=spans[..., 0])
        np.minimum(spans[..., 1], sizes[:, None] - (roots + 1) // 2 + 2, out=spans[..., 1])
        return self._stars.plan(chain, sizes, spans, self.scanner.biases(chain))

    def follow(
        self, pyramid: Pyramid, levels: Array, thresholds: Array, chain: range
    ) -> list[tuple[Array, Array, Array]]:
        """Batches of the positions that last, with their estimates and the cells of their parts, by stage."""
        grids = [cells for _, cells in pyramid.grids(chain)]
        if not grids:
            return []
        return list(self._stars.follow(grids, self._plans.get(self._plan, chain, grids, levels), thresholds))

    def hits(
        self, pyramid: Pyramid, levels: Array, pruning: Array, floors: Array, executor: Executor
    ) -> list[tuple[Array, Array, Array]]:
        """As the exact search gives them: each class's best component at a place, its score, and its parts."""
        labels = self.scanner.labels
        follow = partial(
            self.follow, pyramid, levels, np.column_stack([pruning, floors[labels]]).astype(np.float32)
        )
        batches = [
            batch for chain in executor.map(follow, self.scanner.chains(pyramid, levels)) for batch in chain
        ]
        if not batches:
            return []
        positions, sums, placed = (np.concatenate(column) for column in zip(*batches, strict=True))
        places = np.column_stack([positions[:, 1:], labels[positions[:, COMPONENT]]])
        order = np.lexsort((-sums[:, -1], *places.T))
        best = order[np.append(True, (places[order[1:]] != places[order[:-1]]).any(axis=1))]
        placed = placed[best[:, None], self._turns[positions[best, COMPONENT]]]
        return [(positions[best], sums[best, -1], placed)]
