"""Making a COLMAP database. pycolmap writes it, so that its tables are those of that release."""

import contextlib
import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap

from saccade.errors import SaccadeError, first_line
from saccade.features.cameras import Cameras
from saccade.features.hdf5 import FeatureFile
from saccade.features.matchers import Matcher
from saccade.features.matching import unit_rows
from saccade.features.pairs import read_pairs
from saccade.features.progress import list_left_out, tracked
from saccade.files import replacing
from saccade.output_lock import lock_output, refuse_existing

_ALIKED_WIDTH = 128
# Which way is down in the stored image, for each EXIF orientation that does not mirror it.
_GRAVITY = {3: (0, -1, 0), 6: (1, 0, 0), 8: (-1, 0, 0)}


@dataclass(frozen=True)
class Written:
    images: int
    pairs: int
    matches: int
    left_out: int


def _write_prior(
    database: pycolmap.Database, image: pycolmap.Image, attributes: Mapping[str, Any]
) -> None:
    prior = pycolmap.PosePrior(corr_data_id=image.data_id)
    if position := attributes.get("gps"):
        prior.position = position
        prior.coordinate_system = pycolmap.PosePriorCoordinateSystem.WGS84
    if gravity := _GRAVITY.get(attributes.get("orientation", 1)):
        prior.gravity = gravity
    if position or gravity:
        database.write_pose_prior(prior)


def _write_descriptors(
    database: pycolmap.Database, file: FeatureFile, name: str, image_id: int
) -> None:
    """Of the kinds that saccade exports, COLMAP has a type only for the wide ALIKEDs."""
    description = file.attribute("description")
    if description.startswith("ALIKED") and file.shape(name, "descriptors")[0] == _ALIKED_WIDTH:
        types = pycolmap.FeatureExtractorType
        kind = types.ALIKED_N32 if "n32" in description.lower() else types.ALIKED_N16ROT
        rows = pycolmap.FeatureDescriptorsFloat(kind, unit_rows(file.array(name, "descriptors")))
        database.write_descriptors(image_id, rows.to_bytes())


def _write_images(
    database: pycolmap.Database, file: FeatureFile, names: Sequence[str], cameras: Cameras
) -> list[int]:
    """As in COLMAP's own import, each camera is a rig and each image is a frame."""
    made: dict[Hashable, tuple[pycolmap.Camera, int]] = {}
    image_ids = []
    for name in tracked(names, "importing", len(names), "images"):
        width, height = map(int, file.array(name, "image_size"))
        attributes = file.image_attributes(name)
        key = cameras.key(name, (width, height))
        if key not in made:
            camera = cameras.create(name, (width, height), attributes.get("focal_length"))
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
        _write_descriptors(database, file, name, image.image_id)
        _write_prior(database, image, attributes)
        image_ids.append(image.image_id)
    return image_ids


def _log_of(database: Path) -> Path:
    return database.parent / f"{database.name}-wal"


def write_database(
    features: Path,
    output: Path,
    pairs_path: Path | None,
    cameras: Cameras,
    matcher: Matcher,
) -> Written:
    with lock_output(output) as lock, contextlib.closing(FeatureFile.finished(features)) as file:
        # SQLite would replay a removed database's log into the new one.
        refuse_existing(output, _log_of(output))
        names = file.names_with_keypoints(file.origins())
        pairs, left_out = read_pairs(pairs_path, names)
        matches = 0
        with replacing(output) as partial:
            try:
                with (
                    pycolmap.Database.open(partial) as database,
                    contextlib.closing(matcher(file, names, pairs)) as outcomes,
                ):
                    ids = _write_images(database, file, names, cameras)
                    for found in tracked(outcomes, "matching", len(pairs), "pairs"):
                        indices = found.matches.astype(np.uint32)
                        database.write_matches(ids[found.first], ids[found.second], indices)
                        matches += len(indices)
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
