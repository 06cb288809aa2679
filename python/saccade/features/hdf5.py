"""The feature file. Whatever is ours is an attribute: hloc takes every dataset for an image's."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from saccade.errors import SaccadeError, first_line
from saccade.features import stopping
from saccade.features.journal import journal_path
from saccade.features.origin import UNKNOWN, Origin
from saccade.features.records import Features, Recipe
from saccade.features.shielded_file import ShieldedFile
from saccade.files import replacing

# Groups are indexed from 1.8 on, and every HDF5 still in use reads that format.
_VERSIONS = ("v108", "v108")
_METADATA_CACHE_BYTES = 2 << 20
_COPY_BYTES = 8 << 20


def _open(source: Path | ShieldedFile, mode: str, **options: Any) -> h5py.File:
    file = h5py.File(source, mode, **options)
    # Left to grow, the cache takes some twenty times its nominal 32 MiB.
    cache = file.id.get_mdc_config()
    cache.set_initial_size = True
    cache.min_size = cache.initial_size = cache.max_size = _METADATA_CACHE_BYTES
    file.id.set_mdc_config(cache)
    return file


def _origin(group: h5py.Group) -> Origin:
    attributes = group.attrs
    try:
        return Origin(*(int(attributes[key]) for key in Origin._fields))
    except KeyError:
        return UNKNOWN


class FeatureFile:
    """A file to read, which hloc may have written."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading():
            # We never change a file in place, and HDF5's lock fails on some network file systems.
            self._file = _open(path, "r", locking=False)

    @classmethod
    def finished(cls, path: Path) -> "FeatureFile":
        if os.path.exists(journal_path(path)):
            raise SaccadeError(f"{path} is unfinished; repeat the command that began it")
        return cls(path)

    def close(self) -> None:
        self._file.close()

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, KeyError, RuntimeError) as error:
            number = getattr(error, "errno", None)
            cause = os.strerror(number) if number else first_line(error)
            raise SaccadeError(
                f"cannot read {self.path} as a feature file ({cause}); name another file"
            ) from error

    def recipe(self) -> Recipe:
        with self._reading():
            return Recipe.read(self._file.attrs, self.path)

    def attribute(self, key: str) -> str:
        """Empty if the file lacks it, as hloc's do."""
        with self._reading():
            return str(self._file.attrs.get(key, ""))

    def left_out(self) -> int:
        with self._reading():
            return int(self._file.attrs.get("left_out", 0))

    def origins(self) -> dict[str, Origin]:
        """For each image's name."""
        found, folders = {}, [("", self._file)]
        with self._reading():
            while folders:
                prefix, folder = folders.pop()
                for key, item in folder.items():
                    stopping.check()
                    if not isinstance(item, h5py.Group):
                        continue
                    origin = _origin(item)
                    if origin != UNKNOWN or isinstance(item.get("image_size"), h5py.Dataset):
                        found[f"{prefix}{key}"] = origin
                    else:
                        folders.append((f"{prefix}{key}/", item))
        return found

    def names_with_keypoints(self, origins: Iterable[str]) -> list[str]:
        names = sorted(origins)
        if not names or not self.has(names[0], "keypoints"):
            raise SaccadeError(
                f"{self.path} holds no keypoints; extract images with a model that has that head"
            )
        return names

    def has(self, name: str, key: str) -> bool:
        with self._reading():
            return key in self._file[name]

    def array(self, name: str, key: str) -> NDArray[Any]:
        with self._reading():
            array: NDArray[Any] = self._file[f"{name}/{key}"][()]
            return array

    def shape(self, name: str, key: str) -> tuple[int, ...]:
        with self._reading():
            return tuple(self._file[f"{name}/{key}"].shape)

    def image_attributes(self, name: str) -> dict[str, Any]:
        with self._reading():
            stored = self._file[name].attrs
            return {k: np.asarray(stored[k]).tolist() for k in stored if k not in Origin._fields}

    def features(self, name: str) -> Features:
        with self._reading():
            group = self._file[name]
            datasets = dict(group)
            keypoints = datasets.get("keypoints")
            uncertainty = None if keypoints is None else keypoints.attrs.get("uncertainty")
            arrays = {key: dataset[()] for key, dataset in datasets.items()}
            return Features(name, _origin(group), arrays, uncertainty, self.image_attributes(name))


def _copy(source: Path, target: Path) -> None:
    with source.open("rb") as reader, target.open("wb") as writer:
        while piece := reader.read(_COPY_BYTES):
            stopping.check()
            writer.write(piece)
    with contextlib.suppress(OSError):  # Some file systems have no modes.
        shutil.copymode(source, target)


def _add(file: h5py.File, features: Features) -> None:
    if features.name in file:
        del file[features.name]
    group = file.create_group(features.name)
    group.attrs.update(features.origin._asdict(), **features.attributes)
    for key, array in features.arrays.items():
        dataset = group.create_dataset(key, data=array)
        if key == "keypoints" and features.uncertainty is not None:
            dataset.attrs["uncertainty"] = features.uncertainty


def write_features(path: Path, recipe: Recipe, images: Iterable[Features], left_out: int) -> None:
    """Adds `images` to the file, or makes it. It changes all at once, or not at all."""
    with replacing(path) as partial:
        if extending := path.exists():
            _copy(path, partial)
        with partial.open("rb+" if extending else "xb+") as raw:
            shielded = ShieldedFile(raw.fileno())
            with _open(shielded, "r+" if extending else "w", libver=_VERSIONS) as file:
                file.attrs.pop("shard", None)
                file.attrs.update(recipe.attributes(), left_out=left_out)
                for features in images:
                    _add(file, features)
                    shielded.raise_if_failed()
            shielded.raise_if_failed()
