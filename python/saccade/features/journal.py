"""Finished images wait in an append-only journal, since a kill can ruin a whole HDF5 file.

After MAGIC come records: two lengths and a CRC-32, JSON, and the bytes of the arrays that the JSON
lists. The first record is the recipe. The journal ends at the first record that is not whole.
"""

import contextlib
import json
import os
import struct
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from saccade.errors import SaccadeError
from saccade.features import stopping
from saccade.features.origin import Origin
from saccade.features.records import Features, Recipe
from saccade.files import writing

MAGIC = b"saccade journal\n"
SYNC_EVERY_S = 5
_LENGTHS = struct.Struct("<IQ")
_CHECKSUM = struct.Struct("<I")


def journal_path(output: Path) -> Path:
    return output.parent / f"{output.name}.journal"


def _record(header: dict[str, Any], data: bytes = b"") -> bytes:
    text = json.dumps(header).encode()
    content = _LENGTHS.pack(len(text), len(data)) + text + data
    return content + _CHECKSUM.pack(zlib.crc32(content))


def _read_record(file: BinaryIO) -> tuple[dict[str, Any], memoryview] | None:
    lengths = file.read(_LENGTHS.size)
    if len(lengths) < _LENGTHS.size:
        return None
    text_size, data_size = _LENGTHS.unpack(lengths)
    if file.tell() + text_size + data_size + _CHECKSUM.size > os.fstat(file.fileno()).st_size:
        return None
    content = file.read(text_size + data_size)
    if file.read(_CHECKSUM.size) != _CHECKSUM.pack(zlib.crc32(content, zlib.crc32(lengths))):
        return None
    return json.loads(content[:text_size]), memoryview(content)[text_size:]


class Journal:
    """Reading it changes nothing. To `append` or `remove`, hold the output's lock."""

    def __init__(self, output: Path) -> None:
        self.path = journal_path(output)
        self.recipe: Recipe | None = None
        self.origins: dict[str, Origin] = {}
        self._offsets: dict[str, int] = {}
        self._end = 0
        self._file: BinaryIO | None = None
        self._synced = time.monotonic()
        if os.path.lexists(self.path):
            with self._reading() as file:
                self._scan(file)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[BinaryIO]:
        try:
            with self.path.open("rb") as file:
                yield file
        except OSError as error:
            raise SaccadeError(
                f"cannot read {self.path} ({error.strerror}); check it and repeat the command"
            ) from error

    def _scan(self, file: BinaryIO) -> None:
        start = file.read(len(MAGIC))
        if not MAGIC.startswith(start.rstrip(b"\0")):  # A power cut can leave zeros.
            raise SaccadeError(f"{self.path} is not a journal of saccade's; move it away")
        if not (first := _read_record(file)):
            return
        recipe = Recipe.read(first[0], self.path)
        offset = file.tell()
        while record := _read_record(file):
            stopping.check()
            self._index(record[0]["name"], Origin(*record[0]["origin"]), offset)
            self.recipe = recipe
            self._end = offset = file.tell()

    def _index(self, name: str, origin: Origin, offset: int) -> None:
        self.origins[name] = origin
        self._offsets[name] = offset

    def append(self, recipe: Recipe, features: Features) -> None:
        """Once it returns, no kill of this process can lose the image."""
        arrays = features.arrays
        header = {
            "name": features.name,
            "origin": features.origin,
            "uncertainty": features.uncertainty,
            "attributes": features.attributes,
            "arrays": [(key, array.dtype.str, array.shape) for key, array in arrays.items()],
        }
        opening = b"" if self._end else MAGIC + _record(recipe.attributes())
        record = _record(header, b"".join(array.tobytes() for array in arrays.values()))
        with writing(self.path):
            if self._file is None:
                self._file = self.path.open("ab")
                self._file.truncate(self._end)
            self._file.write(opening + record)
            self._file.flush()
            if time.monotonic() - self._synced >= SYNC_EVERY_S:
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()
        self._index(features.name, features.origin, self._end + len(opening))
        self._end += len(opening) + len(record)

    def __iter__(self) -> Iterator[Features]:
        """The latest record of each name."""
        if not self._offsets:
            return
        with self._reading() as file:
            for name, offset in self._offsets.items():
                file.seek(offset)
                record = _read_record(file)
                if not record or record[0].get("name") != name:
                    raise SaccadeError(
                        f"{self.path} changed under this command; "
                        "see that nothing else writes it, and repeat the command"
                    )
                header, data = record
                arrays = {}
                for key, dtype, shape in header["arrays"]:
                    arrays[key] = np.ndarray(shape, dtype, data)
                    data = data[arrays[key].nbytes :]
                attributes = header.get("attributes", {})
                yield Features(name, self.origins[name], arrays, header["uncertainty"], attributes)

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with writing(self.path), file:
                os.fsync(file.fileno())

    def remove(self) -> None:
        with writing(self.path):
            self.path.unlink(missing_ok=True)
