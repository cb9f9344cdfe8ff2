"""Finding the fully sampled block at the centre of k-space."""

import numpy as np

LARGEST_AREA = 28 * 28
LONGEST_SIDE = 48
SHORTEST_SIDE = 6


def find_block(mask: np.ndarray) -> tuple[slice, slice] | None:
    """The rows and columns of a full rectangle about the centre of a (height, width) mask, if one is large enough.

    Each side moves out in turn for as long as it can, so an off-centre block of a partial Fourier scan is found too.
    """
    ends = [[side // 2, side // 2 + 1] for side in mask.shape]
    grew = bool(mask[ends[0][0], ends[1][0]])
    while grew:
        grew = False
        for end, axis in ((0, 1), (0, 0), (1, 1), (1, 0)):
            trial = [list(pair) for pair in ends]
            trial[axis][end] += 2 * end - 1
            inside = trial[axis][0] >= 0 and trial[axis][1] <= mask.shape[axis]
            block = mask[slice(*trial[0]), slice(*trial[1])]
            if inside and block.size <= LARGEST_AREA and max(block.shape) <= LONGEST_SIDE and block.all():
                ends, grew = trial, True
    enough = all(stop - start >= min(SHORTEST_SIDE, side) for (start, stop), side in zip(ends, mask.shape, strict=True))
    return (slice(*ends[0]), slice(*ends[1])) if enough else None
