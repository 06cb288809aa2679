"""COCO's compressed run lengths, in which the boxes head gives each object's mask."""

import numpy as np

from saccade.client.arrays import Array

_BITS, _DIGIT, _SIGN, _MORE = 5, 0x1F, 0x10, 0x20


def decode_mask(text: str, height: int, width: int) -> Array:
    digits = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - ord("0")
    ends = np.flatnonzero(digits & _MORE == 0) + 1
    starts = np.concatenate([[0], ends[:-1]])
    places = np.arange(len(digits)) - np.repeat(starts, ends - starts)
    lengths = np.add.reduceat((digits & _DIGIT) << _BITS * places, starts)
    lengths -= (digits[ends - 1] & _SIGN) << _BITS * (ends - starts - 1) + 1
    # From the fourth on, each is the difference from the last run of its kind.
    for first in (1, 2):
        lengths[first::2] = np.cumsum(lengths[first::2])
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(width, height).T
