"""How much each round of training mines, and in what batches. Nothing here depends on the workers."""

from collections.abc import Iterator, Sequence

from hingebox.methods.star.fit import FIRST_BATCH
from hingebox.methods.star.views import View

_ROOT_ROUNDS, _PART_ROUNDS = 3, 3
_VIEWS_PER_ROUND = 48
_LARGEST_BATCH = 256
_OBJECTS_PER_BATCH = 1024
_VIEWS_TO_FINISH = 400
LARGE_SET = 800
"""Views. More are only sampled by the last round."""


def rounds(views: int, parts: bool, rotations: bool) -> list[list[int]]:
    """For the root stage and then the parts', how many views each round mines."""
    turns = 2 if rotations else 1
    some = turns * min(max(_VIEWS_PER_ROUND, views // 8), 6 * views)
    early = [[some] * _ROOT_ROUNDS, *[[some] * (_PART_ROUNDS - 1)] * parts]
    # Half of a large set teaches as much as all of it, but every view has its turn.
    unmined = turns * views - sum(map(sum, early))
    last = max(some, unmined, turns * max(views // 2, min(views, LARGE_SET)))
    # A long last round is halved, so that objects are placed once more by nearly final weights.
    ending = [last] if last < LARGE_SET else [last // 2, last - last // 2]
    return [*early[:-1], early[-1] + ending]


def finishing_round(last_round: int, unseen: int) -> int:
    """How many views are mined once the ``unseen``, held-out ones join: those, and some of the rest again."""
    return min(last_round, max(2 * unseen, _VIEWS_TO_FINISH))


def mining_batches(count: int, mined: int) -> Iterator[range]:
    """Batches for ``count`` views, once the weights have met ``mined``. The more they have, the less they move."""
    first = 0
    while first < count:
        size = min(max((mined + first) // 4, FIRST_BATCH), _LARGEST_BATCH)
        yield range(first, min(first + size, count))
        first += size


def relabelling_batches(views: Sequence[View], copies: int = 1) -> Iterator[range]:
    first = objects = 0
    for index, view in enumerate(views):
        objects += copies * view.objects["target"].sum()
        if objects >= _OBJECTS_PER_BATCH or index == len(views) - 1:
            yield range(first, index + 1)
            first, objects = index + 1, 0
