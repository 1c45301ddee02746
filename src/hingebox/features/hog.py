"""The 31 HOG channels of Felzenszwalb et al. (2010, section 6), a truncation channel, and colour."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from hingebox.boxes import Array
from hingebox.features.colour import COLOUR_CHANNELS, fill_colour
from hingebox.features.gradients import DIRECTIONS, gradients
from hingebox.jit import kernel
from hingebox.memory import aligned
from hingebox.simd import Memory, Value, constant, loop, routine, transpose

TRUNCATION = 31
"""The channel that is 1 outside the image and 0 inside."""
GREY_CHANNELS = 32
SMALLEST_PICTURE = 16

_MIRROR = [*range(9, -1, -1), *range(17, 9, -1), 18, *range(26, 18, -1), 29, 30, 27, 28, TRUNCATION]


@dataclass(frozen=True)
class Hog:
    colour: bool = False
    origin: int = 0
    """Rings of cells dropped at the picture's edge: cell ``j`` starts at pixel ``(j + origin) · cell``."""

    @property
    def stride(self) -> int:
        """Pixels a cell, at most."""
        return 8

    @property
    def channels(self) -> int:
        return GREY_CHANNELS + COLOUR_CHANNELS * self.colour

    @property
    def outside(self) -> Array:
        """The features of a cell beyond the image."""
        return (np.arange(self.channels) == TRUNCATION).astype(np.float32)

    @property
    def ceilings(self) -> Array:
        """Each channel lies between 0 and this."""
        ceilings = np.full(self.channels, 0.4, np.float32)
        ceilings[27:TRUNCATION], ceilings[TRUNCATION] = 0.85, 1
        return ceilings

    @property
    def mirror(self) -> Array:
        """The channel order that goes with reversing the columns."""
        return np.array([*_MIRROR, *range(GREY_CHANNELS, self.channels)])

    def mirrored(self, cells: Array) -> Array:
        return np.ascontiguousarray(cells[..., ::-1, self.mirror[: cells.shape[-1]]]) if cells.size else cells

    def grids(self, picture: Array, cell_sizes: Sequence[int]) -> list[Array]:
        """``(rows, columns, channels)`` for each even cell size up to 8; they share the gradients."""
        _, height, width = picture.shape
        if min(height, width) < SMALLEST_PICTURE:
            raise ValueError(f"a {width}x{height} picture is too small for HOG")
        magnitude, direction = gradients(picture)
        grids = []
        for cell in cell_sizes:
            rows, columns = (height + cell // 2) // cell, (width + cell // 2) // cell
            # NumPy, unlike Numba, asks for huge pages, which large levels fault in far faster.
            histograms = aligned((rows + 2, DIRECTIONS, (columns + 16) // 8 * 8))
            energy = _histograms(magnitude, direction, cell, columns, histograms)
            shape = (rows - 2 * self.origin, columns - 2 * self.origin, self.channels)
            grids.append(aligned(shape, spare=8 * self.channels))
            _normalise(histograms, energy, self.origin, grids[-1])
            if self.colour:
                fill_colour(picture, energy, cell, self.origin, grids[-1], GREY_CHANNELS)
        return grids


@routine
def _vote(
    magnitude: Memory,
    direction: Memory,
    step: Value,
    count: Value,
    shares: Memory,
    quads: Memory,
    pitch: Value,
) -> None:
    """Every ``step``-th pixel votes; neighbours in time then never wait on one another's sums."""
    share = shares.load(4)
    for index in loop(count):
        quad = quads + (direction + index * step).integer() * pitch + index * 4
        quad.store(quad.load(4) + (magnitude + index * step).broadcast(4) * share)


def _alternate(first: Value, second: Value, start: int) -> Value:
    """Every second lane of both, within each half of the vector, which is one quick shuffle."""
    return first.shuffle(second, [lane + start for lane in (0, 2, 8, 10, 4, 6, 12, 14)])


@routine
def _collect(quads: Memory, above: Memory, below: Memory, pitch: Value) -> None:
    """Move a row of quads into the two rows of cells that it lies between, and clear it."""
    for x in loop(pitch * DIRECTIONS, 8):
        # A cell takes the right-hand shares of one quad and the left-hand shares of the next.
        sums = [
            (quads + (x * 4 + at + 1)).load(8) + (quads + (x * 4 + at + 4)).load(8) for at in range(0, 32, 8)
        ]
        halves = _alternate(sums[0], sums[1], 0), _alternate(sums[2], sums[3], 0)
        upper, lower = (
            row.shuffle(row, (0, 4, 1, 5, 2, 6, 3, 7))
            for row in (_alternate(*halves, 0), _alternate(*halves, 1))
        )
        (above + x).store((above + x).load(8) + upper)
        (below + x).store(lower)
        (quads + x * 4).store(constant(0, 32))


@routine
def _energy(histograms: Memory, pitch: Value, energy: Memory) -> None:
    for x in loop(pitch, 8):
        sums = [
            (histograms + pitch * k + x).load(8) + (histograms + pitch * (k + 9) + x).load(8)
            for k in range(9)
        ]
        (energy + x).store(reduce(add, [total * total for total in sums]))


@kernel
def _histograms(magnitude: Array, direction: Array, cell: int, columns: int, histograms: Array) -> Array:
    """Fill ``[row + 1, direction, column]``; return energies ``[row + 1, column + 1]`` with repeated edges.

    The pixels between four cell centres share one *quad* of sums, so a vote is one vector addition.
    """
    height, width = magnitude.shape
    rows, pitch = len(histograms) - 2, histograms.shape[2]
    histograms[0] = 0
    energy = np.zeros((rows + 2, pitch + 8), np.float32)
    quads = np.zeros((DIRECTIONS * pitch + 1) * 4, np.float32)
    shares = np.empty(4, np.float32)
    half = cell // 2
    for row in range(rows + 1):
        for y in range(max(row * cell - half, 1), min(row * cell + half, rows * cell - 1)):
            down = (y + half - row * cell + 0.5) / cell
            for phase in range(cell):
                right = (phase + 0.5) / cell
                shares[0], shares[1] = (1 - down) * (1 - right), (1 - down) * right
                shares[2], shares[3] = down * (1 - right), down * right
                first = 1 if phase <= half else 0
                count = columns + (phase <= half - 2) - first
                start = min(y, height - 2) * width + first * cell + phase - half
                _vote(
                    (magnitude, start), (direction, start), cell, count, shares, (quads, first * 4), pitch * 4
                )
        above = row * DIRECTIONS * pitch
        _collect(quads, (histograms, above), (histograms, above + DIRECTIONS * pitch), pitch)
        _energy((histograms, above), pitch, (energy, row * (pitch + 8) + 1))
        energy[row, 0], energy[row, columns + 1] = energy[row, 1], energy[row, columns]
    for x in range(columns + 2):
        energy[0, x], energy[rows + 1, x] = energy[1, x], energy[rows, x]
    return energy


@routine
def _normalise_row(
    histograms: Memory, pitch: Value, energy: Memory, count: Value, cells: Memory, channels: Value
) -> None:
    for x in loop(count, 8):
        around = [[(energy + (pitch + 8) * dy + x + dx).load(8) for dx in range(3)] for dy in range(3)]
        blocks = [
            around[dy][dx] + around[dy][dx + 1] + around[dy + 1][dx] + around[dy + 1][dx + 1]
            for dx in (1, 0)
            for dy in (1, 0)
        ]
        scales = [constant(0.5, 8) / (block + 1e-4).sqrt() for block in blocks]
        signed = [(histograms + pitch * k + x).load(8) for k in range(DIRECTIONS)]
        unsigned = [signed[k] + signed[k + 9] for k in range(9)]
        # Halving before the clip at 0.2 saves halving each sum after it.
        clipped = [[(votes * scale).min(0.1) for scale in scales] for votes in signed + unsigned]
        texture = [reduce(add, block) * (2 * 0.2357) for block in zip(*clipped[:DIRECTIONS], strict=True)]
        planes = [*(reduce(add, four) for four in clipped), *texture, constant(0, 8)]
        for first in range(0, GREY_CHANNELS, 8):
            for offset, values in enumerate(transpose(planes[first : first + 8])):
                (cells + (x + offset) * channels + first).store(values)


@kernel
def _normalise(histograms: Array, energy: Array, origin: int, cells: Array) -> None:
    """A row's last vector spills into the next row, and the last row's into eight spare cells."""
    (height, width, channels), pitch = cells.shape, histograms.shape[2]
    for y in range(height):
        row = y + origin
        _normalise_row(
            (histograms, (row + 1) * DIRECTIONS * pitch + origin),
            pitch,
            (energy, row * (pitch + 8) + origin),
            width,
            (cells, y * width * channels),
            channels,
        )
