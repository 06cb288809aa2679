"""Random numbers that depend only on the seed and on what they are for.

No generator outlives its scene or step, so a resumed run has no random state to restore.
"""

import enum

import numpy as np


class Stream(enum.IntEnum):
    SCENE = 1
    STEP = 2
    VALIDATION = 3


def generator(seed: int, stream: Stream, index: int) -> np.random.Generator:
    return np.random.default_rng([seed, stream, index])
