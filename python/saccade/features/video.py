"""Extracting the features of a video's frames."""

import contextlib
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np

from saccade.client.client import Client
from saccade.client.parameters import Parameters
from saccade.errors import SaccadeError, ServerError
from saccade.features.daemons import describe
from saccade.features.extract import Extracted, check_continues, make_recipe
from saccade.features.layout import as_features
from saccade.features.origin import Origin
from saccade.features.progress import list_left_out, tracked
from saccade.features.store import Store
from saccade.output_lock import lock_output


def _folder_name(video: Path) -> str:
    """hloc's lists of pairs are split at white space."""
    return "_".join(video.stem.encode(errors="replace").decode().split())


def _check_unchanged(store: Store, video: Path, origin: Origin) -> None:
    prefix = f"{_folder_name(video)}/"
    if any(n.startswith(prefix) and not o.has_bytes_of(origin) for n, o in store.origins.items()):
        raise SaccadeError(
            f"{store.path} has frames in {prefix} from a file with other contents; "
            "rename the video, or name another file with -o"
        )


def extract_video(
    video: Path,
    output: Path,
    client: Client,
    version: int | None,
    parameters: Mapping[str, Any],
    dtype: str,
    every: int,
) -> Extracted:
    """Frames are upright, and named as `ffmpeg -start_number 0 clip/%06d.png` would write them."""
    with lock_output(output) as lock:
        model = describe(client, version)
        store, origin = Store(output), Origin.of(video)
        recipe = make_recipe(model, parameters, dtype, None, store)
        check_continues(store, recipe)
        _check_unchanged(store, video, origin)
        query = cast(Parameters, {**parameters, "version": model["version"]})
        frames = client.infer_video(video, every=every, frames="all", **query)
        before, left_out = len(store.origins), {}
        with contextlib.closing(frames), contextlib.closing(store.journal):
            try:
                for frame in tracked(frames, "extracting", None, "frames"):
                    name = f"{_folder_name(video)}/{frame.index:06d}.png"
                    if frame.digest != recipe.digest or frame.image is None:
                        raise SaccadeError(f"the model has changed, or {video} holds no frames")
                    if name in store.origins:
                        continue
                    size = frame.image.width, frame.image.height
                    features = as_features(name, origin, frame, size, recipe)
                    if frame.time is not None:
                        arrays = {**features.arrays, "time": np.array([frame.time])}
                        features = dataclasses.replace(features, arrays=arrays)
                    store.add(recipe, features, lock)
            except ServerError as error:
                if error.code != "bad_stream" or not store.origins:
                    raise
                left_out[video.name] = str(error)
        store.finish(recipe, len(left_out), lock)
        list_left_out("video's ending", left_out)
        return Extracted(len(store.origins), len(store.origins) - before, len(left_out))
