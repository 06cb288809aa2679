"""Joining feature files."""

import dataclasses
import itertools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from saccade.errors import SaccadeError
from saccade.features.hdf5 import write_features
from saccade.features.journal import journal_path
from saccade.features.origin import UNKNOWN
from saccade.features.progress import counted, note, tracked
from saccade.features.records import Features, Recipe, Shard
from saccade.features.store import Store
from saccade.output_lock import lock_output, refuse_existing

_MOST_NAMED = 20


def _open(path: Path, partial: bool) -> tuple[Store, Recipe]:
    if os.path.exists(journal_path(path)) and not partial:
        raise SaccadeError(
            f"{path} is unfinished; repeat the command that began it, "
            "or give --partial to take what it has so far"
        )
    store = Store(path)
    if store.recipe is None:
        raise SaccadeError(f"there is no {path}; name the files that extract wrote")
    return store, store.recipe


def _check_shards(shards: set[Shard]) -> None:
    for total, present in sorted(Counter(shard.total for shard in shards).items()):
        if present < total:
            missing = (Shard(n, total) for n in range(total) if Shard(n, total) not in shards)
            named = ", ".join(map(str, itertools.islice(missing, _MOST_NAMED)))
            rest = total - present - _MOST_NAMED
            raise SaccadeError(
                f"no file is shard {named}{f' or {rest:,} more' if rest > 0 else ''}; "
                "extract what is missing, counting from 0, or give --partial to do without"
            )


def _count_names(stores: Sequence[Store]) -> int:
    """Files are compared and not features, whose last bits may vary with the batch and device."""
    first: dict[str, Store] = {}
    for store in stores:
        for name, origin in store.origins.items():
            if origin == UNKNOWN:
                raise SaccadeError(
                    f"another program put {name!r} into {store.path}, so nothing says which model "
                    "made it; extract it again with --update"
                )
            other = first.setdefault(name, store)
            if not origin.has_bytes_of(other.origins[name]):
                raise SaccadeError(
                    f"{other.path} and {store.path} hold different images as {name!r}; "
                    "extract from a folder above both, so that each image has its own name"
                )
    return len(first)


def _each_once(stores: Sequence[Store]) -> Iterator[Features]:
    seen = set()
    for features in itertools.chain.from_iterable(stores):
        if features.name not in seen:
            seen.add(features.name)
            yield features


def merge(paths: Sequence[Path], output: Path, partial: bool) -> tuple[int, str]:
    """Returns how many it holds, and of what: images or pairs."""
    with lock_output(output) as lock:
        refuse_existing(output, journal_path(output))
        stores, recipes = zip(*(_open(path, partial) for path in paths), strict=True)
        for path, recipe in zip(paths, recipes, strict=True):
            if differs := recipes[0].difference(recipe):
                raise SaccadeError(
                    f"{paths[0]} was made with {differs[0]}, and {path} with {differs[1]}; "
                    "extract one again as the other was"
                )
        if not partial:
            _check_shards({recipe.shard for recipe in recipes if recipe.shard})
        count, noun = _count_names(stores), recipes[0].noun
        images = lock.confirmed(tracked(_each_once(stores), "merging", count, f"{noun}s"))
        left_out = sum(store.left_out for store in stores)
        write_features(output, dataclasses.replace(recipes[0], shard=None), images, left_out)
    for store in stores:
        if store.left_out:
            note(
                f"{store.path} was written without {counted(store.left_out, 'file')}; "
                "repeat its extract command to list them and try them again"
            )
    return count, noun
