"""The steps of fitting all classes' templates to some views. The classes share every scan."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np

from hingebox.boxes import Array, Boxes
from hingebox.methods.star import box_prediction
from hingebox.methods.star.initialise import add_parts, face_one_way, nearest_aspect, warped_cells
from hingebox.methods.star.model import StarModel
from hingebox.methods.star.objective import Objective
from hingebox.methods.star.scan import COMPONENT
from hingebox.methods.star.template import Template, Variant, Vector
from hingebox.methods.star.unlabelled import survey
from hingebox.methods.star.view_reader import ViewReader
from hingebox.methods.star.views import View, around_targets
from hingebox.methods.star.windows import Searcher
from hingebox.parallel import Executor
from hingebox.svm.dense import Constraints
from hingebox.svm.mining import mine

Result = TypeVar("Result")

LEAST_FIT = 0.5
"""An object that no window overlaps this well is set aside."""
TOLERANCE = 0.03
_MOST_WARPED = 600
"""For each class. Warped examples only start the search for real ones."""
_MINED_LEVELS = 2
"""In each octave."""
_PATIENCE = 3
"""Rounds that an unused constraint stays cached."""
_TOUCHING = 0.15
"""Neighbouring objects seldom overlap more."""
_BATCH = 16


class Visit(NamedTuple):
    view: View
    angle: float
    phases: list[int]
    """Which levels of each octave are searched."""


class Fit:
    def __init__(
        self,
        blank: StarModel,
        templates: Sequence[Template],
        new_objective: Callable[[Template], Objective],
        reader: ViewReader,
        executor: Executor,
        seed: int,
        on_view: Callable[[], None],
    ) -> None:
        """``blank`` has everything but the components."""
        self._blank, self._new_objective, self._reader, self._executor = (
            blank,
            new_objective,
            reader,
            executor,
        )
        self._random, self._on_view = np.random.default_rng(seed), on_view
        self.objectives = [new_objective(template) for template in templates]
        self.unfitted: set[int] = set()
        self.given: list[Array] | None = None
        """Weights that stand in for the solver's until the next batch of mining is done."""
        self._box_examples: list[box_prediction.Examples] = []

    @property
    def templates(self) -> list[Template]:
        return [objective.template for objective in self.objectives]

    @property
    def weights(self) -> list[Array]:
        return self.given or [objective.working_set.weights for objective in self.objectives]

    def model(self) -> StarModel:
        prediction = box_prediction.fit(self.templates, self._box_examples) if self._box_examples else None
        return replace(self.searcher(self.weights).model, box_prediction=prediction)

    def searcher(self, weights: Sequence[Array]) -> Searcher:
        components = [
            c for template, w in zip(self.templates, weights, strict=True) for c in template.components(w)
        ]
        return Searcher(replace(self._blank, components=tuple(components)), self.templates, self._reader)

    def _map(self, work: Callable[[View], Result], views: Sequence[View]) -> Iterator[Result]:
        for result in self._executor.map(work, views):
            self._on_view()
            yield result

    def start(self, views: Sequence[View]) -> None:
        """Take the objects, stretched to their nearest template and facing one way, as the first truths."""
        templates, features = self.templates, self._blank.spec.features
        targets = np.concatenate(
            [view.objects[view.objects["target"] & ~np.isnan(view.objects["first_angle"])] for view in views]
        )
        chosen = np.concatenate(
            [
                self._random.permutation(targets["key"][targets["label"] == t.label])[:_MOST_WARPED]
                for t in templates
            ]
        )

        def warp_view(view: View) -> list[tuple[int, int, int, Array]]:
            wanted = view.objects[view.objects["target"] & np.isin(view.objects["key"], chosen)]
            pixels, warped = self._reader.pixels(view) if len(wanted) else np.empty(0), []
            for target in wanted:
                template = templates[target["label"]]
                aspect = nearest_aspect(template, target["sides"])
                warped.append(
                    (
                        template.label,
                        aspect,
                        int(target["key"]),
                        warped_cells(pixels, target, template.aspects[aspect], features),
                    )
                )
            return warped

        groups: dict[tuple[int, int], dict[int, Array]] = {}
        for warped in self._map(warp_view, views):
            for label, aspect, key, cells in warped:
                groups.setdefault((label, aspect), {})[key] = cells
        for (label, aspect), examples in groups.items():
            template, corner = templates[label], np.zeros(2, int)
            flips = face_one_way(np.array(list(examples.values())), features, self._random) & template.mirror
            self.objectives[label].set_truths(
                {
                    key: template.vector(Variant(aspect, flipped, None), cells, corner, False, cells, corner)
                    for (key, cells), flipped in zip(examples.items(), flips.tolist(), strict=True)
                }
            )
        # The peaks of faint random filters are random negatives.
        self.given = [self._random.normal(0, 1e-4, template.layout.size) for template in templates]
        self.mine(views[:_BATCH])

    def survey(self, views: Sequence[View], labels: Sequence[int]) -> list[Boxes]:
        model = self.searcher(self.weights).model
        return list(
            self._executor.map(lambda view: survey(model, view, self._reader.pixels(view), labels), views)
        )

    def grow_parts(self, count: int | None) -> None:
        """Give every template parts. Their first weights stand until the next `mine` has found negatives for them."""
        grown = [
            add_parts(template, w, count) for template, w in zip(self.templates, self.weights, strict=True)
        ]
        for label, (template, _) in enumerate(grown):
            share = self.objectives[label].labelled_share
            self.objectives[label] = self._new_objective(template)
            self.objectives[label].labelled_share = share
        self.given = [weights for _, weights in grown]

    def relabel(self, views: Sequence[View], enough: float) -> None:
        """Move each object to its best-scoring window among those that overlap it ``enough``, or else most."""
        searcher = self.searcher(self.weights)

        def place(view: View) -> tuple[Array, dict[int, Vector], box_prediction.Examples | None]:
            best, windows = searcher.placements(view, (enough, LEAST_FIT))
            fitted = np.flatnonzero(best["fit"][:, 0] >= LEAST_FIT).tolist()
            vectors = {row: searcher.vector(windows[row, 0]) for row in fitted}
            if not fitted or self._blank.rotations > 1:
                return view.objects, vectors, None
            # Boxes are predicted from what a detector would fire on, which fits less well than a training window.
            fired, frame = [windows[row, 1] for row in fitted], view.frame()
            components = best["position"][fitted, 1, COMPONENT]
            return (
                view.objects,
                vectors,
                box_prediction.examples(
                    components,
                    *searcher.layout(fired),
                    view.objects["box"][fitted],
                    frame.width,
                    frame.height,
                ),
            )

        self._box_examples = []
        for first in range(0, len(views), _BATCH):
            truths: list[dict[int, Vector]] = [{} for _ in self.objectives]
            placed = self._map(
                lambda view: [*map(place, around_targets(view))], views[first : first + _BATCH]
            )
            for objects, vectors, examples in chain.from_iterable(placed):
                for row in np.flatnonzero(objects["target"]).tolist():
                    label, key = objects["label"][row], int(objects["key"][row])
                    if row in vectors:
                        truths[label][key] = vectors[row]
                    elif key not in self.unfitted:
                        self.unfitted.add(key)
                        self.objectives[label].set_aside(key)
                self._box_examples += [examples] if examples else []
            for objective, batch in zip(self.objectives, truths, strict=True):
                objective.set_truths(batch)

    def mine(
        self,
        views: Sequence[View],
        passes: int = 1,
        tolerance: float = TOLERANCE,
        exact: bool = False,
        wary: Sequence[int] = (),
    ) -> float:
        """Search for violated constraints, solving as they come. Returns the objective, summed over classes.

        Unless ``exact``, each view is searched on some of its levels. For the ``wary`` classes, only windows
        badly placed on a labelled object count as wrong, since any other might hold an unlabelled one.
        """
        sets = [objective.working_set for objective in self.objectives]
        if not self.given:
            self.solve(tolerance)
        mine(
            sets,
            partial(self.oracle, wary=wary),
            self.visits(views, exact),
            batch_size=_BATCH,
            passes=passes,
            tol=tolerance,
            executor=self._executor,
            on_item=self._on_view,
        )
        for working_set in sets:
            working_set.prune(_PATIENCE)
        return sum(working_set.primal for working_set in sets)

    def visits(self, views: Sequence[View], exact: bool) -> list[Visit]:
        angles = self._blank.angles
        levels = self._blank.spec.levels_per_octave
        # Neighbouring levels show much the same mistakes, so time is better spent on further views.
        spread = np.arange(0, levels, 1 if exact else levels / min(_MINED_LEVELS, levels)).astype(int)
        return [
            Visit(
                view,
                angles[self._random.integers(len(angles))],
                ((spread + self._random.integers(levels)) % levels).tolist(),
            )
            for view in views
        ]

    def oracle(
        self, solved: list[Array], wary: Sequence[int] = ()
    ) -> Callable[[Visit], list[list[Constraints]]]:
        weights, self.given = self.given or solved, None
        searcher = self.searcher(weights)
        labels = searcher.model.scanner.labels
        starts = np.searchsorted(labels, range(len(weights) + 1)).tolist()

        def search(item: Visit) -> list[list[Constraints]]:
            view, angle, phases = item
            pickers = [
                objective.picker(view, w) for objective, w in zip(self.objectives, weights, strict=True)
            ]

            def pick(scores: Array, overlaps: Array) -> Array:
                for label in wary:
                    own = overlaps[starts[label] : starts[label + 1]]
                    own[own < _TOUCHING] = 1
                return np.concatenate(
                    [
                        picker(scores[first:stop], overlaps[first:stop]) + first * scores[0].size
                        for picker, first, stop in zip(pickers, starts, starts[1:], strict=False)
                    ]
                )

            found = searcher.candidates(view, angle, phases, pick)
            vector = cache(lambda row: searcher.vector(found.window(row)))
            classes = np.where(np.isfinite(found.scores), labels[found.positions[:, COMPONENT]], -1)
            return [
                objective.violators(view, w, found, np.flatnonzero(classes == label), vector)
                for label, (objective, w) in enumerate(zip(self.objectives, weights, strict=True))
            ]

        return search

    def solve(self, tolerance: float = TOLERANCE) -> None:
        for objective in self.objectives:
            objective.working_set.solve(tolerance, max_epochs=300)
