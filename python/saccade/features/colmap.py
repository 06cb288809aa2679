"""Making a COLMAP database. pycolmap writes it, so that its tables are those of that release."""

import array
import contextlib
import functools
import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pycolmap
from numpy.typing import NDArray

from saccade.errors import SaccadeError, first_line
from saccade.features import lists
from saccade.features.cameras import Cameras
from saccade.features.hdf5 import FeatureFile
from saccade.features.journal import journal_path
from saccade.features.matching import mutual_nearest, unit_rows
from saccade.features.progress import list_left_out, tracked
from saccade.files import replacing
from saccade.output_lock import lock_output, refuse_existing

MOST_IMAGES_WITHOUT_PAIRS = 500


@dataclass(frozen=True)
class Written:
    images: int
    pairs: int
    matches: int
    left_out: int


def _all_pairs(count: int) -> NDArray[np.int64]:
    if count > MOST_IMAGES_WITHOUT_PAIRS:
        raise SaccadeError(
            f"{count:,} images make {count * (count - 1) // 2:,} pairs, too many to match unasked; "
            "list the ones to match with --pairs"
        )
    return np.column_stack(np.triu_indices(count, 1))


def _listed_pairs(path: Path, names: Sequence[str]) -> tuple[NDArray[np.int64], dict[str, str]]:
    """Each pair of indices once, in order, and the cause for each line that gives none."""
    indices = {name: index for index, name in enumerate(names)}
    codes = array.array("q")
    left_out = {}
    for number, line in lists.lines(path):
        pair = lists.read_pair(line, indices)
        if isinstance(pair, str):
            if not lists.is_comment(line):
                left_out[f"line {number}"] = pair
        elif pair[0] != pair[1]:  # A search for similar images finds each image itself.
            low, high = sorted(indices[name] for name in pair)
            codes.append(low * len(names) + high)
    if not codes:
        cause = next((f" ({line}: {cause})" for line, cause in left_out.items()), "")
        raise SaccadeError(f"{path} gives no pair{cause}; put two images' names on each line")
    return np.column_stack(np.divmod(np.unique(codes), len(names))), left_out


def _write_images(
    database: pycolmap.Database, file: FeatureFile, names: Sequence[str], cameras: Cameras
) -> list[int]:
    """As in COLMAP's own import, each camera is a rig and each image is a frame."""
    made: dict[Hashable, tuple[pycolmap.Camera, int]] = {}
    image_ids = []
    for name in tracked(names, "importing", len(names), "images"):
        width, height = map(int, file.array(name, "image_size"))
        key = cameras.key(name, (width, height))
        if key not in made:
            camera = cameras.create(name, (width, height))
            camera.camera_id = database.write_camera(camera)
            rig = pycolmap.Rig()
            rig.add_ref_sensor(camera.sensor_id)
            made[key] = camera, database.write_rig(rig)
        camera, rig_id = made[key]
        if (camera.width, camera.height) != (width, height):
            raise SaccadeError(
                f"{name!r} is {width}x{height} and {names[0]!r} is {camera.width}x{camera.height}, "
                "so they cannot share a camera; use --camera-mode per-size"
            )
        image = pycolmap.Image(name=name, camera_id=camera.camera_id)
        image.image_id = database.write_image(image)
        frame = pycolmap.Frame()
        frame.rig_id = rig_id
        frame.add_data_id(image.data_id)
        database.write_frame(frame)
        # COLMAP puts the centre of the first pixel at (0.5, 0.5).
        keypoints = file.array(name, "keypoints").astype(np.float32) + 0.5
        database.write_keypoints(image.image_id, keypoints)
        image_ids.append(image.image_id)
    return image_ids


def _write_matches(
    database: pycolmap.Database,
    file: FeatureFile,
    images: Sequence[tuple[str, int]],
    pairs: NDArray[np.int64],
    max_distance: float | None,
) -> int:
    @functools.lru_cache(maxsize=2)  # Pairs come in order, so the first of the two stays.
    def descriptors(name: str) -> NDArray[np.float32]:
        return unit_rows(file.array(name, "descriptors"))

    count = 0
    for low, high in tracked(pairs, "matching", len(pairs), "pairs"):
        (first, first_id), (second, second_id) = images[low], images[high]
        ours, theirs = descriptors(first), descriptors(second)
        if ours.shape[1] != theirs.shape[1]:
            raise SaccadeError(
                f"{first!r} has descriptors of length {ours.shape[1]} and {second!r} of "
                f"{theirs.shape[1]}; extract both with one model"
            )
        matches = mutual_nearest(ours, theirs, max_distance)
        database.write_matches(first_id, second_id, matches)
        count += len(matches)
    return count


def _names(file: FeatureFile) -> list[str]:
    names = sorted(file.origins())
    if not names or not file.has(names[0], "keypoints"):
        raise SaccadeError(
            f"{file.path} holds no keypoints; extract images with a model that has that head"
        )
    return names


def _log_of(database: Path) -> Path:
    return database.parent / f"{database.name}-wal"


def write_database(
    features: Path,
    output: Path,
    pairs_path: Path | None,
    cameras: Cameras,
    max_distance: float | None,
) -> Written:
    if os.path.exists(journal_path(features)):
        raise SaccadeError(f"{features} is unfinished; repeat its extract command")
    with lock_output(output) as lock, contextlib.closing(FeatureFile(features)) as file:
        # SQLite would replay a removed database's log into the new one.
        refuse_existing(output, _log_of(output))
        names = _names(file)
        pairs, left_out = (
            _listed_pairs(pairs_path, names) if pairs_path else (_all_pairs(len(names)), {})
        )
        with replacing(output) as partial:
            try:
                with pycolmap.Database.open(partial) as database:
                    image_ids = _write_images(database, file, names, cameras)
                    images = list(zip(names, image_ids, strict=True))
                    matches = _write_matches(database, file, images, pairs, max_distance)
                if os.path.exists(_log_of(partial)):
                    raise RuntimeError("SQLite could not move its log into the database")
            except RuntimeError as error:
                raise SaccadeError(
                    f"cannot write {output} ({first_line(error)}); check that its disk has room"
                ) from error
            lock.confirm()
            refuse_existing(output)  # COLMAP itself knows nothing of our lock.
    list_left_out("pair", left_out)
    return Written(len(names), len(pairs), matches, len(left_out))
