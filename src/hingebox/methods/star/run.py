"""One training run of the star methods, as a list of steps: roots, then parts, each by CCCP around mining."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from hingebox.boxes import Array
from hingebox.methods.model import Setting
from hingebox.methods.star.copies import MOST_COPIES
from hingebox.methods.star.fit import FIRST_BATCH, Fit
from hingebox.methods.star.model import StarModel
from hingebox.methods.star.objective import Objective
from hingebox.methods.star.plan import Plan
from hingebox.methods.star.schedule import finishing_round, mining_batches, relabelling_batches
from hingebox.methods.star.unlabelled import shielded
from hingebox.methods.star.views import View

_FINAL_TOLERANCE = 0.01


class Step(NamedTuple):
    activity: str
    work: Callable[[], None]
    sound: bool = False
    """Whether the weights that it leaves are a better model than any before."""


class Run:
    """The steps depend on the plan and views alone, so a resumed run makes the same list and goes on."""

    def __init__(self, plan: Plan, fit: Fit, views: list[View]) -> None:
        self.fit, self._plan, self._views = fit, plan, views
        self.done = 0
        self.best: StarModel | None = None
        """The model after the last whole round."""
        self.trials: list[tuple[Mapping[str, Setting], StarModel]] = []
        self._partial = dict.fromkeys(plan.perhaps_partial, plan.options.partial_labels)
        """Classes that are (True) or may be (None) only partly labelled."""
        self._placing: list[Array] = []
        self.first_views = [view.number for view in views]
        # A fold's objects weigh as much together as all will, so that its scores suit the final model's thresholds.
        self._boost = len(plan.views) / len(views)
        for objective in fit.objectives:
            objective.set_cost(objective.cost * self._boost)

    def training(self) -> Iterator[Step]:
        count, turn = len(self.first_views), 0
        stages = self._plan.rounds(count)
        for stage, rounds in enumerate(stages):
            activity = "Training parts" if stage else "Training roots"
            if stage:
                yield Step(activity, self._grow_parts)
            for number, views in enumerate(rounds):
                if number:
                    yield Step(activity, self._balance)
                if stage or number:
                    last = (stage, number) == (len(stages) - 1, len(rounds) - 1)
                    yield from self._relabelling(activity, self.first_views, copied=count * last)
                else:
                    yield Step(activity, lambda: self.fit.start(self._views), sound=True)
                # Crowded classes are looked at before hard negatives can mislead them, and once more after,
                # since the first template may be too weak to tell.
                if not stage and number in (1, 2):
                    yield Step(activity, partial(self._look_for_unlabelled, last_look=number == 2))
                for batch in mining_batches(views, sum(rounds[:number]) + FIRST_BATCH * (not stage)):
                    places = [(turn + index) % count for index in batch]
                    mining = partial(self._mine, places, wary=not stage and not number)
                    yield Step(activity, mining, sound=not stage or number > 0)
                turn += views
                yield Step(activity, self._end_round, sound=True)

    def trying(self, settings: Sequence[Mapping[str, Setting]]) -> Iterator[Step]:
        for each in settings:
            yield Step("Trying settings", partial(self._try, each))

    def finishing(self, settings: Mapping[str, Setting], unseen: list[View]) -> Iterator[Step]:
        activity, numbers = "Training on all images", [view.number for view in unseen] + self.first_views
        yield Step(activity, partial(self._settle, settings), sound=True)
        yield Step(activity, partial(self._take_in, unseen))
        yield from self._relabelling(activity, numbers, copied=len(unseen))
        views = finishing_round(self._plan.rounds(len(numbers))[-1][-1], len(unseen))
        for batch in mining_batches(views, len(self.first_views)):
            yield Step(activity, partial(self._mine, [index % len(numbers) for index in batch]), sound=True)

    def polishing(self) -> Iterator[Step]:
        yield Step("Training", partial(self.fit.solve, _FINAL_TOLERANCE), sound=True)

    def _relabelling(self, activity: str, numbers: Sequence[int], copied: int) -> Iterator[Step]:
        """The objects of the first ``copied`` views also get their stretched copies."""
        views = [self._plan.views[number] for number in numbers]
        yield Step(activity, self._freeze)
        to_copy = views[:copied] if any(self._plan.copies) else []
        if to_copy:
            yield Step(activity, self._make_way_for_copies)
        for batch in relabelling_batches(views):
            yield Step(activity, partial(self._relabel, batch))
        for batch in relabelling_batches(to_copy, MOST_COPIES):
            yield Step(activity, partial(self._add_copies, batch))
        yield Step(activity, self._solve)

    def _balance(self) -> None:
        self.fit.for_each_class(Objective.balance)
        self.fit.solve()

    def _freeze(self) -> None:
        self._placing = self.fit.weights

    def _relabel(self, batch: range) -> None:
        self.fit.relabel(self._views[batch.start : batch.stop], self._placing, self._plan.enough_overlap)

    def _make_way_for_copies(self) -> None:
        for label, objective in enumerate(self.fit.objectives):
            objective.copies = self._plan.copies[label]

    def _add_copies(self, batch: range) -> None:
        self.fit.add_copies(self._views[batch.start : batch.stop], self._placing, self._plan.enough_overlap)

    def _solve(self) -> None:
        if not self.fit.given:
            self.fit.solve()

    def _mine(self, places: Sequence[int], wary: bool = False) -> None:
        self.fit.mine([self._views[place] for place in places], wary=list(self._partial) if wary else [])

    def _end_round(self) -> None:
        self.fit.prune()
        self.best = self.fit.model()

    def _grow_parts(self) -> None:
        self.fit.grow_parts(self._plan.parts.parts if self._plan.parts else None)

    def _try(self, settings: Mapping[str, Setting]) -> None:
        self._apply(settings, self._boost)
        self.trials.append((settings, self.fit.model()))

    def _settle(self, settings: Mapping[str, Setting]) -> None:
        self._apply(settings, 1.0)
        self.best, self.trials = self.fit.model(), []

    def _apply(self, settings: Mapping[str, Setting], boost: float) -> None:
        def change(objective: Objective) -> None:
            label = objective.template.label
            setting = settings[self._plan.blank.classes[label]]
            objective.set_cost(boost * setting["C"] / self._plan.shares_of_c(label))
            objective.regularise(setting["colour weight"])

        self.fit.for_each_class(change)
        self.fit.solve(_FINAL_TOLERANCE)

    def _take_in(self, unseen: list[View]) -> None:
        # Weighing objects anew now would move the scores away from the validated threshold.
        self._views = self._shielded(unseen, last_look=True, reweigh=False) + self._views

    def _look_for_unlabelled(self, last_look: bool) -> None:
        if self._partial:
            self._views = self._shielded(self._views, last_look, reweigh=True)
            self.fit.solve()

    def _shielded(self, views: list[View], last_look: bool, reweigh: bool) -> list[View]:
        """Shield likely unlabelled objects. After the last look, only classes that have some stay partial."""
        if not self._partial:
            return views
        plain, certain = (
            [self._plan.views[view.number] for view in views],
            bool(self._plan.options.partial_labels),
        )
        found = self.fit.survey(plain, list(self._partial))
        views, shares = shielded(plain, found, self._plan.blank.classes, self._partial, certain)
        for label, share in shares.items():
            objective = self.fit.objectives[label]
            if reweigh:
                objective.labelled_share = share
            if last_look and not self._partial[label]:
                objective.forget_background()
        self._partial = ({} if last_look else self._partial) | dict.fromkeys(shares, True)
        return views
