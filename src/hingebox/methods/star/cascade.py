"""The fast search of a pyramid."""

from collections.abc import Iterator

import numpy as np

from hingebox.boxes import Array
from hingebox.features.pyramid import Pyramid
from hingebox.methods.star.scan import COMPONENT, Scanner
from hingebox.search.cascade import StarCascade


class Cascade:
    """*Pruning* is ``[component, stage]``: what a window's estimate must beat for its next part to be placed."""

    def __init__(self, scanner: Scanner, displacement: int) -> None:
        self.scanner, components, features = scanner, scanner.components, scanner.spec.features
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

    def follow(
        self, pyramid: Pyramid, chain: range, levels: Array, thresholds: Array
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Batches of the positions that last, with their estimates and the cells of their parts, by stage."""
        grids, scanner = [cells for _, cells in pyramid.grids(chain)], self.scanner
        if not grids:
            return
        sizes, roots = np.array([cells.shape[:2] for cells in grids]), scanner.root_sizes
        spans = scanner.spans(chain, sizes, levels)
        # Only roots whose middle is in the image, or within a cell of it.
        np.maximum(spans[..., 0], -(roots // 2) - 1, out=spans[..., 0])
        np.minimum(spans[..., 1], sizes[:, None] - (roots + 1) // 2 + 2, out=spans[..., 1])
        yield from self._stars.follow(
            chain, grids, spans, scanner.biases(chain), thresholds.astype(np.float32)
        )

    def hits(
        self, pyramid: Pyramid, chain: range, levels: Array, pruning: Array, floors: Array
    ) -> list[tuple[Array, Array, Array]]:
        """As the exact search gives them: each class's best component at a place, its score, and its parts."""
        labels = self.scanner.labels
        batches = list(self.follow(pyramid, chain, levels, np.column_stack([pruning, floors[labels]])))
        if not batches:
            return []
        positions, sums, placed = (np.concatenate(column) for column in zip(*batches, strict=True))
        places = np.column_stack([positions[:, 1:], labels[positions[:, COMPONENT]]])
        order = np.lexsort((-sums[:, -1], *places.T))
        best = order[np.append(True, (places[order[1:]] != places[order[:-1]]).any(axis=1))]
        placed = placed[best[:, None], self._turns[positions[best, COMPONENT]]]
        return [(positions[best], sums[best, -1], placed)]
