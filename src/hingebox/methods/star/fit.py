"""The steps of fitting all classes' templates to some views. The classes share every scan."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from hingebox.boxes import Array, Boxes
from hingebox.methods.star import box_prediction
from hingebox.methods.star.initialise import add_parts, face_one_way
from hingebox.methods.star.jobs import Visit, find_violators, place_copies, place_objects, warp_objects
from hingebox.methods.star.model import StarModel
from hingebox.methods.star.objective import Objective
from hingebox.methods.star.template import Template, Variant, Vector
from hingebox.methods.star.unlabelled import survey
from hingebox.methods.star.view_reader import ViewReader
from hingebox.methods.star.views import View
from hingebox.methods.star.windows import Searcher, with_weights
from hingebox.parallel import SERIAL, Executor
from hingebox.svm.dense import Constraints
from hingebox.svm.mining import mine

Result = TypeVar("Result")

TOLERANCE = 0.03
FIRST_BATCH = 16
"""Views."""
_MOST_WARPED = 600
"""For each class. Warped examples only start the search for real ones."""
_MINED_LEVELS = 2
"""In each octave."""
_PATIENCE = 3
"""Rounds that an unused constraint stays cached."""


@dataclass(frozen=True)
class Tools:
    """What a fit works with. A checkpoint holds the fit without them."""

    new_objective: Callable[[Template], Objective]
    reader: ViewReader
    executor: Executor = SERIAL
    solvers: Executor = SERIAL
    on_view: Callable[[], None] = lambda: None


class Fit:
    def __init__(self, blank: StarModel, templates: Sequence[Template], tools: Tools, seed: int) -> None:
        """``blank`` has everything but the components."""
        self._blank, self._tools, self._random = blank, tools, np.random.default_rng(seed)
        self.objectives = [tools.new_objective(template) for template in templates]
        self.unfitted: set[int] = set()
        self.given: list[Array] | None = None
        """Weights that stand in for the solver's until the next batch of mining is done."""
        self._box_examples: dict[int, list[box_prediction.Examples]] = {}

    @property
    def templates(self) -> list[Template]:
        return [objective.template for objective in self.objectives]

    @property
    def weights(self) -> list[Array]:
        return self.given or [objective.working_set.weights for objective in self.objectives]

    def model(self) -> StarModel:
        seen = [each for examples in self._box_examples.values() for each in examples]
        prediction = box_prediction.fit(self.templates, seen) if seen else None
        return replace(with_weights(self._blank, self.templates, self.weights), box_prediction=prediction)

    def searcher(self, weights: Sequence[Array], views: Sequence[View]) -> Searcher:
        return Searcher(self._blank, self.templates, weights, self._tools.reader.only(views))

    def _map(self, work: Callable[[View], Result], views: Sequence[View]) -> Iterator[Result]:
        for result in self._tools.executor.map(work, views):
            self._tools.on_view()
            yield result

    def for_each_class(self, work: Callable[[Objective], object]) -> None:
        def one(objective: Objective) -> None:
            work(objective)
            objective.store.release()

        list(self._tools.solvers.map(one, self.objectives))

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
        groups: dict[tuple[int, int], dict[int, Array]] = {}
        for warped in self._map(partial(warp_objects, self._tools.reader, templates, chosen), views):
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
        self.mine(views[:FIRST_BATCH])

    def survey(self, views: Sequence[View], labels: Sequence[int]) -> list[Boxes]:
        return list(
            self._tools.executor.map(partial(survey, self.searcher(self.weights, views), labels), views)
        )

    def grow_parts(self, count: int | None) -> None:
        """Give every template parts. Their first weights stand until the next `mine` has found negatives for them."""
        grown = [
            add_parts(template, w, count) for template, w in zip(self.templates, self.weights, strict=True)
        ]
        for label, (template, _) in enumerate(grown):
            old, new = self.objectives[label], self._tools.new_objective(template)
            new.labelled_share, new.restraints, self.objectives[label] = (
                old.labelled_share,
                old.restraints,
                new,
            )
            new.set_cost(old.cost)
            new.regularise()
        self.given, self._box_examples = [weights for _, weights in grown], {}

    def relabel(self, views: Sequence[View], weights: Sequence[Array], enough: float) -> None:
        """Move each object to the window that ``weights`` score best, among those that overlap it ``enough``."""
        truths: list[dict[int, Vector]] = [{} for _ in self.objectives]
        results = self._map(partial(place_objects, self.searcher(weights, views), enough), views)
        for view, (placed, examples) in zip(views, results, strict=True):
            self._box_examples[view.number] = examples
            for label, key, vector in placed:
                if vector is not None:
                    truths[label][key] = vector
                elif key not in self.unfitted:
                    self.unfitted.add(key)
                    self.objectives[label].set_aside(key)
        self.for_each_class(lambda objective: objective.set_truths(truths[objective.template.label]))

    def add_copies(self, views: Sequence[View], weights: Sequence[Array], enough: float) -> None:
        """Learn from stretched copies of these views' objects too. They stay where ``weights`` place them."""
        truths: list[dict[int, Vector]] = [{} for _ in self.objectives]
        counts, seed = [each.copies for each in self.objectives], int(self._random.integers(1 << 32))
        place = partial(place_copies, self.searcher(weights, views), enough, counts, seed)
        for placed in self._map(place, views):
            for label, key, vector in placed:
                truths[label][key] = vector
        self.for_each_class(lambda objective: objective.set_truths(truths[objective.template.label]))

    def mine(self, views: Sequence[View], wary: Sequence[int] = ()) -> None:
        """Search one batch of views, each on some of its levels, and solve. See `find_violators` for ``wary``."""
        mine(
            [objective.working_set for objective in self.objectives],
            partial(self.oracle, views, wary=wary),
            self.visits(views),
            batch_size=len(views),
            tol=TOLERANCE,
            executor=self._tools.executor,
            solvers=self._tools.solvers,
            on_item=self._tools.on_view,
        )

    def visits(self, views: Sequence[View]) -> list[Visit]:
        angles = self._blank.angles
        levels = self._blank.spec.levels_per_octave
        # Neighbouring levels show much the same mistakes, so time is better spent on further views.
        spread = np.arange(0, levels, levels / min(_MINED_LEVELS, levels)).astype(int)
        return [
            Visit(
                view,
                angles[self._random.integers(len(angles))],
                ((spread + self._random.integers(levels)) % levels).tolist(),
            )
            for view in views
        ]

    def oracle(
        self, views: Sequence[View], solved: list[Array], wary: Sequence[int] = ()
    ) -> Callable[[Visit], list[list[Constraints]]]:
        weights, self.given = self.given or solved, None
        objectives = [objective.searching(views) for objective in self.objectives]
        return partial(find_violators, self.searcher(weights, views), objectives, wary)

    def solve(self, tolerance: float = TOLERANCE) -> None:
        self.for_each_class(lambda objective: objective.working_set.solve(tolerance, max_epochs=300))

    def prune(self) -> None:
        self.for_each_class(lambda objective: objective.working_set.prune(_PATIENCE))
