"""Where the matches of a feature file's pairs come from: NumPy, a daemon or a matches file."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from saccade.client.client import Client
from saccade.client.parameters import MatchParameters
from saccade.client.results import ImageInfo, Result
from saccade.errors import SaccadeError
from saccade.features.exif import to_upright, turned
from saccade.features.hdf5 import FeatureFile
from saccade.features.matching import mutual_nearest, unit_rows
from saccade.features.pairs import Pairs

PAIRS_PER_REQUEST = 1 << 20
_BAND_IMAGES = 16


class Matched(NamedTuple):
    first: int
    second: int
    matches: NDArray[Any]
    """Mx2 indices into the two images' keypoints."""
    scores: NDArray[Any] | None = None


Outcomes = Generator[Matched, None, None]
Matcher = Callable[[FeatureFile, Sequence[str], Pairs], Outcomes]


def pair_name(first: str, second: str) -> str:
    """hloc's name for the group."""
    return f"{first.replace('/', '-')}/{second.replace('/', '-')}"


def in_numpy(
    max_distance: float | None, file: FeatureFile, names: Sequence[str], pairs: Pairs
) -> Outcomes:
    @functools.lru_cache(maxsize=2)  # Pairs come in order, so the first of the two stays.
    def descriptors(name: str) -> NDArray[np.float32]:
        return unit_rows(file.array(name, "descriptors"))

    for low, high in pairs:
        ours, theirs = descriptors(names[low]), descriptors(names[high])
        if ours.shape[1] != theirs.shape[1]:
            raise SaccadeError(
                f"{names[low]!r} has descriptors of length {ours.shape[1]} and {names[high]!r} of "
                f"{theirs.shape[1]}; extract both with one model"
            )
        yield Matched(low, high, mutual_nearest(ours, theirs, max_distance))


class _Sides(Mapping[str, Result]):
    """Each image's features as the model gave them, since a matcher looks at upright positions."""

    def __init__(self, file: FeatureFile, names: Sequence[str], digest: str) -> None:
        self._file, self._names, self._digest = file, names, digest

    def __getitem__(self, name: str) -> Result:
        features = self._file.features(name)
        arrays, orientation = dict(features.arrays), features.attributes.get("orientation", 1)
        width, height = map(int, arrays["image_size"])
        upright = turned((width, height), orientation)
        arrays["keypoints"] = to_upright(arrays["keypoints"], upright, orientation)
        arrays["descriptors"] = arrays["descriptors"].T
        return Result(arrays, "", "", self._digest, ImageInfo(*upright, orientation), {}, 0, None)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@dataclass(frozen=True)
class InDaemon:
    client: Client
    parameters: Mapping[str, Any]

    def _extractor(self, digest: str) -> dict[str, Any]:
        """The daemon checks a matcher against the model that made the features."""
        same = (m for m in self.client.models() if digest and m.get("digest") == digest)
        model = None if self.client.model else next(same, None)
        return {"model": model["name"], "version": model["version"]} if model else {}

    def __call__(self, file: FeatureFile, names: Sequence[str], pairs: Pairs) -> Outcomes:
        digest = file.attribute("digest")
        query = cast(MatchParameters, {**self._extractor(digest), **self.parameters})
        query["outputs"] = ("matches", "scores")
        # An image meets a whole band at once, so a daemon that cannot hold it needs it less often.
        pairs = pairs[np.lexsort((pairs[:, 0], pairs[:, 1], pairs[:, 0] // _BAND_IMAGES))]
        for start in range(0, len(pairs), PAIRS_PER_REQUEST):
            part = pairs[start : start + PAIRS_PER_REQUEST]
            named = ((names[low], names[high]) for low, high in part)
            results = self.client.match_many(_Sides(file, names, digest), named, **query)
            with contextlib.closing(results):
                for (low, high), result in zip(part, results, strict=True):
                    yield Matched(low, high, result["matches"], result["scores"])


def from_file(
    matches: FeatureFile, file: FeatureFile, names: Sequence[str], pairs: Pairs
) -> Outcomes:
    if matches.attribute("digest") not in ("", file.attribute("digest")):
        raise SaccadeError(
            f"{matches.path} is for the features of {matches.attribute('model')}, digest "
            f"{matches.attribute('digest')}; match {file.path} itself"
        )
    for pair in pairs:
        # hloc stores a pair in whichever order its list had.
        for first, second in itertools.permutations(pair):
            if matches.has("/", name := pair_name(names[first], names[second])):
                break
        else:
            raise SaccadeError(
                f"{matches.path} does not match {names[pair[0]]!r} with {names[pair[1]]!r}; "
                "give colmap the --pairs that match had"
            )
        partners = matches.array(name, "matches0")
        counts = [file.shape(names[image], "keypoints")[0] for image in (first, second)]
        if len(partners) != counts[0] or partners.max(initial=-1) >= counts[1]:
            raise SaccadeError(
                f"{name} in {matches.path} is not for the keypoints of {file.path}; match it again"
            )
        (found,) = np.nonzero(partners >= 0)
        yield Matched(first, second, np.column_stack([found, partners[found]]))
