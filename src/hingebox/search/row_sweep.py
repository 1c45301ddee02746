"""The best box of a plain sum of cells, in ``rows² × columns`` steps whatever the scores are.

Between two rows the problem has one dimension: for each right edge, the best left edge is the
least prefix sum among those that give an allowed width.
"""

import numpy as np

from hingebox.boxes import Array
from hingebox.jit import kernel


@kernel
def sweep_height(
    sums: Array, occupied: Array, height: int, narrowest: int, widest: int, best: float, box: Array
) -> float:
    """Improve on ``best`` and its ``box`` with the boxes of one height.

    ``sums`` and ``occupied`` are integral images; an empty ``occupied`` rules nothing out.
    """
    edges = sums.shape[1]
    prefix = np.empty(edges)
    lefts = np.empty(edges, np.int64)
    for top in range(sums.shape[0] - height):
        bottom = top + height
        # Without limits the best is quick to find, and it rarely beats the best so far.
        least, unlimited = np.inf, -np.inf
        for x in range(edges):
            prefix[x] = sums[bottom, x] - sums[top, x]
            unlimited = max(unlimited, prefix[x] - least)
            least = min(least, prefix[x])
        if unlimited <= best:
            continue
        head = tail = left = 0  # lefts[head:tail] have rising prefix sums
        for right in range(narrowest, edges):
            while left <= right - narrowest and (
                not len(occupied)
                or occupied[bottom, right] - occupied[top, right]
                > occupied[bottom, left] - occupied[top, left]
            ):
                while tail > head and prefix[lefts[tail - 1]] >= prefix[left]:
                    tail -= 1
                lefts[tail] = left
                tail += 1
                left += 1
            while tail > head and lefts[head] < right - widest:
                head += 1
            if tail > head and prefix[right] - prefix[lefts[head]] > best:
                best = prefix[right] - prefix[lefts[head]]
                box[0], box[1], box[2], box[3] = lefts[head], top, right, bottom
    return best
