"""Upright local descriptors on a regular grid, in the style of SURF or SIFT.

Both start from Haar responses on an integral image, and pool them in 4×4 bins. SURF-style bins
hold ``Σ dx, Σ dy, Σ |dx|, Σ |dy|``; SIFT-style bins hold eight orientations.
"""

from collections.abc import Iterator

import numpy as np

from hingebox.boxes import Array
from hingebox.jit import inline, kernel

STEP = 4
"""Pixels between descriptors. Each describes the patch around the centre of its own square."""
SCALES = (1, 2, 3)
"""A bin's side in steps: patches are 16, 32 and 48 pixels wide."""
CHANNELS = {"surf": 4, "sift": 8}
_BINS = 4
_COLOUR_VALUES = 8  # two opponent colours in each of the four inner bins
_COLOUR_WEIGHT = 1 / 100
_MARGIN = 2 * max(SCALES) + 2  # steps that a patch reaches with its blur and its wavelets
_FLAT = 0.25  # grey levels a pixel, as the root mean square over bins; flatter patches get no descriptor
_SIFT_CLIP = 0.2
_BAND_CELLS = 1 << 16  # described at a time, so that memory does not grow with the image


def descriptor_length(style: str, colour: bool) -> int:
    return _BINS * _BINS * CHANNELS[style] + _COLOUR_VALUES * colour


def grid_shape(pixels: Array) -> tuple[int, int]:
    return -(-pixels.shape[0] // STEP), -(-pixels.shape[1] // STEP)


def describe(pixels: Array, style: str, colour: bool) -> Iterator[tuple[Array, Array]]:
    """Batches of descriptors, each with its flat index into ``(rows, columns, scales)``.

    ``pixels`` is ``(height, width, 3)`` RGB bytes; its border is repeated outwards.
    """
    rows, columns = grid_shape(pixels)
    length = descriptor_length(style, colour)
    band_rows = max(_BAND_CELLS // columns, _MARGIN)
    for first in range(0, rows, band_rows):
        band = min(band_rows, rows - first)
        integral, chroma = _grey_and_chroma(pixels, first, band + 2 * _MARGIN, columns + 2 * _MARGIN)
        for index, scale in enumerate(SCALES):
            bins = _pool(_block_responses(integral, scale, CHANNELS[style]), scale)
            colours = _pool(chroma, scale) if colour else chroma
            places = np.empty(band * columns, np.int64)
            descriptors = np.empty((band * columns, length), np.float32)
            count = _gather(bins, colours, scale, places, descriptors)
            yield (first * columns + places[:count]) * len(SCALES) + index, descriptors[:count]


@kernel
def _grey_and_chroma(pixels: Array, first: int, rows: int, columns: int) -> tuple[Array, Array]:
    """The grey integral image of a band of blocks, and each block's mean opponent colours.

    Blocks are a step wide, and their corners are the descriptors' centres.
    """
    integral = np.zeros((rows * STEP + 1, columns * STEP + 1))
    chroma = np.zeros((rows, columns, 2), np.float32)
    origin = STEP // 2 - _MARGIN * STEP
    for y in range(rows * STEP):
        source = pixels[min(max(first * STEP + origin + y, 0), pixels.shape[0] - 1)]
        along = 0.0
        for column in range(columns):
            reds, greens, blues = 0.0, 0.0, 0.0
            for x in range(column * STEP, (column + 1) * STEP):
                at = np.uintp(min(max(origin + x, 0), pixels.shape[1] - 1))
                red, green, blue = float(source[at, 0]), float(source[at, 1]), float(source[at, 2])
                along += 0.299 * red + 0.587 * green + 0.114 * blue
                integral[y + 1, x + 1] = integral[y, x + 1] + along
                reds, greens, blues = reds + red, greens + green, blues + blue
            chroma[y // STEP, column, 0] += (reds - greens) / STEP**2
            chroma[y // STEP, column, 1] += ((reds + greens) / 2 - blues) / STEP**2
    return integral, chroma


@inline
def _octant(dx: float, dy: float) -> np.float32:
    """The direction in eighths of a turn, from 0 to 8, to a quarter of a degree."""
    small, large = min(abs(dx), abs(dy)), max(abs(dx), abs(dy))
    slope = small / (large + np.float32(1e-12))
    turn = slope + np.float32(0.3476) * slope * (np.float32(1) - slope)
    turn = np.float32(2) - turn if abs(dy) > abs(dx) else turn
    turn = np.float32(4) - turn if dx < 0 else turn
    return np.float32(8) - turn if dy < 0 else turn


@kernel
def _block_responses(integral: Array, scale: int, channels: int) -> Array:
    """Each block's mean channels, from Haar wavelets ``2 × scale`` pixels wide."""
    rows, columns = integral.shape[0] // STEP, integral.shape[1] // STEP
    blocks = np.zeros((rows, columns, channels), np.float32)
    spacing = 2  # the narrowest wavelets then tile the image
    samples = columns * STEP // spacing
    gain = (spacing / STEP) ** 2 / (2 * scale**3)
    dx, dy = np.zeros(samples, np.float32), np.zeros(samples, np.float32)
    lengths, turns = np.empty(samples, np.float32), np.empty(samples, np.float32)
    for y in range(3, rows * STEP - 2, spacing):
        above, level, below = integral[y - scale], integral[y], integral[y + scale]
        for sample in range(1, samples - 1):
            x = spacing * sample + 1
            before, at, after = np.uintp(x - scale), np.uintp(x), np.uintp(x + scale)
            dx[sample] = gain * (
                (below[after] + below[before] - 2 * below[at])
                - (above[after] + above[before] - 2 * above[at])
            )
            dy[sample] = gain * (
                (below[after] + above[after] - 2 * level[after])
                - (below[before] + above[before] - 2 * level[before])
            )
        row = blocks[y // STEP]
        if channels == 4:
            for sample in range(samples):
                column = np.uintp(sample * spacing // STEP)
                row[column, 0] += dx[sample]
                row[column, 1] += dy[sample]
                row[column, 2] += abs(dx[sample])
                row[column, 3] += abs(dy[sample])
            continue
        for sample in range(samples):
            lengths[sample] = np.sqrt(dx[sample] * dx[sample] + dy[sample] * dy[sample])
            turns[sample] = _octant(dx[sample], dy[sample])
        for sample in range(samples):
            column, lower = np.uintp(sample * spacing // STEP), int(turns[sample])
            share = lengths[sample] * (turns[sample] - np.float32(lower))
            row[column, lower & 7] += lengths[sample] - share
            row[column, (lower + 1) & 7] += share
    return blocks


@kernel
def _pool(blocks: Array, scale: int) -> Array:
    """At ``[y, x]``, the mean of the bin whose first block that is, blurred into its neighbours."""
    rows, columns, channels = blocks.shape
    taps = np.full(scale + 2, 1 / (scale + 0.5), np.float32)
    taps[0] = taps[-1] = taps[1] / 4
    source = blocks.reshape(rows, columns * channels)
    pooled = np.zeros_like(source)
    down = np.empty(columns * channels, np.float32)
    for y in range(1, rows - scale):
        down[:] = 0
        for tap in range(len(taps)):
            _add_scaled(down, source[y - 1 + tap], taps[tap])
        for tap in range(len(taps)):
            _add_scaled(pooled[y, channels : (columns - scale) * channels], down[tap * channels :], taps[tap])
    return pooled.reshape(blocks.shape)


@inline
def _add_scaled(total: Array, values: Array, factor: float) -> None:
    for index in range(len(total)):
        total[index] += factor * values[index]


@kernel
def _gather(bins: Array, colours: Array, scale: int, places: Array, descriptors: Array) -> int:
    rows, columns, channels = bins.shape[0] - 2 * _MARGIN, bins.shape[1] - 2 * _MARGIN, bins.shape[2]
    length = _BINS * _BINS * channels
    flat = bins.ravel()
    # Where each value lies from the patch's first bin, and its Gaussian weight.
    offsets, window = np.empty(length, np.uint32), np.empty(length, np.float32)
    for index in range(length):
        down, across = index // channels // _BINS, index // channels % _BINS
        offsets[index] = (down * bins.shape[1] + across) * scale * channels + index % channels
        window[index] = np.exp(-((down - 1.5) ** 2 + (across - 1.5) ** 2) / 8)
    count = 0
    for y in range(rows):
        for x in range(columns):
            top, left = y + _MARGIN - 2 * scale, x + _MARGIN - 2 * scale
            start = np.uintp((top * bins.shape[1] + left) * channels)
            for index in range(0, length, 4):
                source = start + offsets[index]
                for lane in range(4):
                    descriptors[count, np.uintp(index + lane)] = flat[source + np.uintp(lane)]
            energy = np.float32(0)
            for index in range(length):
                descriptors[count, index] *= window[index]
                energy += descriptors[count, index] * descriptors[count, index]
            if energy < (_FLAT * _BINS) ** 2:
                continue
            if channels == 8:  # SIFT caps the strongest gradients
                cap, energy = np.float32(_SIFT_CLIP) * np.sqrt(energy), np.float32(0)
                for index in range(length):
                    descriptors[count, index] = min(descriptors[count, index], cap)
                    energy += descriptors[count, index] * descriptors[count, index]
            factor = np.float32(1) / np.sqrt(energy)
            for index in range(length):
                descriptors[count, index] *= factor
            for index in range(descriptors.shape[1] - length):
                value = colours[
                    top + (1 + (index >> 2)) * scale, left + (1 + (index >> 1 & 1)) * scale, index & 1
                ]
                descriptors[count, length + index] = _COLOUR_WEIGHT * value
            places[count] = y * columns + x
            count += 1
    return count
