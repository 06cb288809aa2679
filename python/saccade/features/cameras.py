"""The cameras of a COLMAP database, and which images share one."""

import posixpath
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

import pycolmap

from saccade.errors import SaccadeError

Size = tuple[int, int]


@dataclass(frozen=True)
class Cameras:
    mode: str
    model: str
    parameters: str | None
    images: Path | None

    def __post_init__(self) -> None:
        models = [name for name in pycolmap.CameraModelId.__members__ if name != "INVALID"]
        if self.model not in models:
            raise SaccadeError(
                f"COLMAP has no camera model {self.model}; choose one of {', '.join(models)}"
            )

    def key(self, name: str, size: Size) -> Hashable:
        """Images with equal keys share a camera."""
        keys = {
            "per-image": name,
            "per-folder": (posixpath.dirname(name), size),
            "per-size": size,
            "single": None,
        }
        return keys[self.mode]

    def create(self, name: str, size: Size, focal_length: float | None) -> pycolmap.Camera:
        """`focal_length` is what extract found in the EXIF."""
        options = pycolmap.ImageReaderOptions(camera_model=self.model)
        if self.images:
            return self._from_exif(self.images / name, size, options)
        guess = options.default_focal_length_factor * max(size)
        camera = pycolmap.Camera.create_from_model_name(
            pycolmap.INVALID_CAMERA_ID, self.model, focal_length or guess, *size
        )
        camera.has_prior_focal_length = focal_length is not None
        if self.parameters is not None:
            self._set_parameters(camera, self.parameters)
        return camera

    def _set_parameters(self, camera: pycolmap.Camera, text: str) -> None:
        try:
            values = [float(value) for value in text.split(",")]
        except ValueError:
            values = []
        if len(values) != len(camera.params) or not all(abs(value) < 1e30 for value in values):
            raise SaccadeError(
                f"--camera-params {text} does not suit {self.model}; "
                f"give numbers for {camera.params_info}, with commas between them"
            )
        camera.params = values
        camera.has_prior_focal_length = True

    @staticmethod
    def _from_exif(path: Path, size: Size, options: pycolmap.ImageReaderOptions) -> pycolmap.Camera:
        try:
            camera = pycolmap.infer_camera_from_image(path, options)
        except (ValueError, RuntimeError) as error:
            raise SaccadeError(
                f"COLMAP cannot read {path}; give --images the folder that was extracted, "
                "or leave it out"
            ) from error
        if (camera.width, camera.height) != size:
            raise SaccadeError(
                f"{path} is {camera.width}x{camera.height}, and its features are for "
                f"{size[0]}x{size[1]}; give --images the folder that was extracted"
            )
        return camera
