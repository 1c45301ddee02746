"""One image with one mistake of each kind, under names that would be trouble as markup."""

import numpy as np

import hingebox as hb

CAT, DOG = '<img src=x onerror="window.ran=1">', "</script><script>window.ran=1</script>$é$"
FILE = '"><b>{{ 7 * 7 }}.png'


def at(slot, shift=0):
    return [100 * slot + shift, 10, 100 * slot + 40 + shift, 50]


def evaluation(**options):
    truth = hb.Boxes(
        [at(slot) for slot in range(7)],
        [CAT, CAT, CAT, DOG, CAT, CAT, DOG],
        extras={"difficult": np.arange(7) == 6},
    )
    rows = [
        (at(8), CAT, 0.95),  # likely unlabelled
        (at(0), CAT, 0.9),
        (at(1), CAT, 0.8),
        (at(0, 3), CAT, 0.7),  # duplicate
        (at(2, 25), CAT, 0.6),  # badly placed
        (at(3), CAT, 0.5),  # wrong class
        (at(6), DOG, 0.45),  # of a difficult object
        (at(9), CAT, 0.4),  # background
        (at(4), CAT, -0.5),  # below the threshold; and slot 5 is not found
    ]
    xyxy, labels, scores = zip(*rows, strict=True)
    data = hb.Dataset([np.full((60, 1000, 3), 90, np.uint8)], [truth], [CAT, DOG], names=[FILE])
    found = hb.Boxes(xyxy, labels, scores, np.clip(scores, 0, 1))
    return hb.evaluate([found], data, **options or {"threshold": 0})
