"""Writing hloc's matches file, from wherever the last attempt stopped.

It is stored as a feature file is, with a pair in place of an image.
"""

import contextlib
import dataclasses
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from saccade.errors import SaccadeError, ServerError
from saccade.features.extract import check_continues
from saccade.features.hdf5 import FeatureFile
from saccade.features.matchers import InDaemon, Matched, pair_name
from saccade.features.origin import Origin
from saccade.features.pairs import read_pairs
from saccade.features.progress import list_left_out, tracked
from saccade.features.records import MATCHES, Features, Recipe, Shard
from saccade.features.store import Store
from saccade.output_lock import lock_output


@dataclass(frozen=True)
class Written:
    pairs: int
    new: int
    left_out: int


def _matcher_digest(daemon: InDaemon, name: str) -> str:
    nothing = {"keypoints": np.empty((0, 2), "f4"), "descriptors": np.empty((0, 1), "f4")}
    with contextlib.suppress(ServerError):  # It only has the matcher loaded, if need be.
        daemon.client.infer(nothing, model=name)
    served = [m for m in daemon.client.models() if m["name"] == name and "digest" in m]
    if not served:
        raise SaccadeError(f"{daemon.client.url} has no model {name}; serve that matcher")
    return str(max(served, key=lambda model: int(model["version"]))["digest"])


def _make_recipe(file: FeatureFile, daemon: InDaemon, shard: Shard | None) -> Recipe:
    """The features' own parameters are in it, since they decide what an index means."""
    is_ours = bool(file.attribute("digest"))
    made = file.recipe() if is_ours else Recipe("hloc", "", MATCHES, {}, "float16", None)
    parameters = dict(daemon.parameters)
    if "matcher" in parameters:
        parameters["matcher"] = _matcher_digest(daemon, parameters["matcher"])
    parameters |= made.parameters
    return dataclasses.replace(made, head=MATCHES, parameters=parameters, shard=shard)


def _check_distinct(names: Sequence[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(name.replace("/", "-"), name)) != name:
            raise SaccadeError(
                f"hloc's matches file cannot tell {name!r} from {other!r}; rename one of them"
            )


def _pair_origin(first: Origin, second: Origin) -> Origin:
    """It changes if either image does."""
    checksum = zlib.crc32(b"%d %d" % (first.file_crc32, second.file_crc32))
    return Origin(first.file_size + second.file_size, 0, checksum)


def _as_stored(name: str, origin: Origin, matched: Matched, count: int) -> Features:
    here, there = matched.matches.T
    partners = np.full(count, -1, np.int16 if there.max(initial=0) < 2**15 else np.int32)
    scores = np.zeros(count, np.float16)
    partners[here], scores[here] = there, matched.scores
    return Features(name, origin, {"matches0": partners, "matching_scores0": scores}, None)


def match(
    features: Path, output: Path, pairs_path: Path | None, daemon: InDaemon, shard: Shard | None
) -> Written:
    with lock_output(output) as lock, contextlib.closing(FeatureFile.finished(features)) as file:
        origins = file.origins()
        names = file.names_with_keypoints(origins)
        _check_distinct(names)
        pairs, left_out = read_pairs(pairs_path, names)
        if shard:  # by the first image, whose features then go to fewer daemons
            pairs = pairs[np.array(list(map(shard.holds, names)))[pairs[:, 0]]]
        recipe, store = _make_recipe(file, daemon, shard), Store(output)
        check_continues(store, recipe)

        def identify(low: int, high: int) -> tuple[str, Origin]:
            first, second = names[low], names[high]
            return pair_name(first, second), _pair_origin(origins[first], origins[second])

        known = (identify(low, high) for low, high in pairs)
        to_do = pairs[np.array([store.origins.get(name) != now for name, now in known], bool)]
        with (
            contextlib.closing(store.journal),
            contextlib.closing(daemon(file, names, to_do)) as outcomes,
        ):
            for found in tracked(
                outcomes, "matching", len(pairs), "pairs", len(pairs) - len(to_do)
            ):
                count = file.shape(names[found.first], "keypoints")[0]
                name, origin = identify(found.first, found.second)
                store.add(recipe, _as_stored(name, origin, found, count), lock)
        store.finish(recipe, 0, lock)
    list_left_out("pair", left_out)
    return Written(len(store.origins), len(to_do), len(left_out))
