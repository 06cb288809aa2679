"""Extracting a folder's features, from wherever the last attempt stopped."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from saccade.client.parameters import Parameters
from saccade.client.results import ImageInfo
from saccade.errors import SaccadeError
from saccade.features.daemons import Answer, Daemons, Model
from saccade.features.exif import read_priors, to_stored, turned
from saccade.features.layout import HEADS, as_features
from saccade.features.progress import counted, list_left_out, note, tracked
from saccade.features.records import NEUTRAL, Features, Recipe, Shard, as_flag
from saccade.features.selection import Selection
from saccade.features.store import Store
from saccade.output_lock import lock_output


@dataclass(frozen=True)
class Extracted:
    images: int
    new: int
    left_out: int


def make_recipe(
    model: Model, given: Mapping[str, Any], dtype: str, shard: Shard | None, store: Store
) -> Recipe:
    """Defaults are filled in, so that spelling one out is no change."""
    name, head = model["name"], model["head"]
    if head not in HEADS:
        raise SaccadeError(
            f"{name} has the head {head}, for which hloc's layout has no place; "
            f"use a model whose head is {' or '.join(HEADS)}"
        )
    defaults = {parameter["name"]: parameter["default"] for parameter in model["parameters"]}
    defaults["max_side"] = model["input"]["max_side"] or "none"
    defaults["decode"] = model["input"].get("decode", "full")
    begun = store.recipe.parameters if store.recipe and store.origins else {"orient": "exif"}
    defaults["orient"] = begun.get("orient", NEUTRAL["orient"])
    for key in given:
        if key not in defaults:
            raise SaccadeError(f"{name}'s head, {head}, takes no {as_flag(key)}; leave it out")
    parameters = {
        key: value
        for key, value in (defaults | dict(given)).items()
        if (key, value) not in NEUTRAL.items()
    }
    description = model.get("description") or ""
    return Recipe(name, model["digest"], head, parameters, dtype, shard, description)


def check_continues(store: Store, recipe: Recipe) -> None:
    if not store.recipe or not store.origins:
        return
    differs = store.recipe.difference(recipe)
    if not differs and store.recipe.shard != recipe.shard:
        old, new = (
            f"--shard {r.shard}" if r.shard else "no --shard" for r in (store.recipe, recipe)
        )
        differs = old, new
    if differs:
        raise SaccadeError(
            f"{store.path} was begun with {differs[0]}, and this run has {differs[1]}; "
            "carry on as it was begun, or name another file with -o"
        )


def _to_do(selection: Selection, store: Store, update: bool) -> list[str]:
    stored = [name for name in selection.names if name in store.origins]
    changed = {
        name
        for name in (tracked(stored, "checking", len(stored), "images") if stored else ())
        if not store.origins[name].is_still(selection.folder / name)
    }
    if changed and not update:
        raise SaccadeError(
            f"{store.path} has {counted(len(changed), 'name')} from files with other contents, "
            f"such as {min(changed)!r}; give --update to replace their features, "
            "or name another file with -o"
        )
    if others := len(store.origins.keys() - selection.left_out.keys()) - len(stored):
        note(f"{store.path} keeps {counted(others, 'image')} that this run does not name")
    return [name for name in selection.names if name in changed or name not in store.origins]


def _in_stored_frame(
    folder: Path, name: str, answer: Answer, image: ImageInfo, recipe: Recipe
) -> Features:
    """COLMAP and hloc read an image's pixels as they are stored, whichever way is up."""
    outputs, upright = dict(answer.result), (image.width, image.height)
    size = turned(upright, image.orientation)
    attributes = read_priors(folder / name, size)
    if image.orientation != 1:
        attributes["orientation"] = image.orientation
        if "keypoints" in outputs:
            outputs["keypoints"] = to_stored(outputs["keypoints"], upright, image.orientation)
    return replace(as_features(name, answer.origin, outputs, size, recipe), attributes=attributes)


def extract(
    selection: Selection,
    output: Path,
    daemons: Daemons,
    parameters: Mapping[str, Any],
    dtype: str,
    update: bool,
) -> Extracted:
    with lock_output(output) as lock:
        model, store = daemons.agree(), Store(output)
        recipe = make_recipe(model, parameters, dtype, selection.shard, store)
        check_continues(store, recipe)
        names = _to_do(selection, store, update)
        query = cast(
            Parameters, {**parameters, "orient": recipe.parameters.get("orient", "stored")}
        )
        if dtype == "float16":
            query["dtype"] = "float16"
        outcomes = daemons.run(selection.folder, names, query)
        total = len(selection.names)
        left_out = dict(selection.left_out)
        try:
            with contextlib.closing(store.journal):
                for name, answer in tracked(
                    outcomes, "extracting", total, "images", total - len(names)
                ):
                    if isinstance(answer, SaccadeError):
                        left_out[name] = str(answer)
                    elif (image := answer.result.image) is None:
                        left_out[name] = "it holds an array, not an image"
                    else:
                        features = _in_stored_frame(selection.folder, name, answer, image, recipe)
                        store.add(recipe, features, lock)
            store.finish(recipe, len(left_out), lock)
        finally:
            list_left_out("file", dict(sorted(left_out.items())))
        return Extracted(len(store.origins), len(set(names) - set(left_out)), len(left_out))
