"""Which images to extract, and under which names."""

import os
import posixpath
import stat
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from saccade.errors import SaccadeError
from saccade.features import lists, stopping
from saccade.features.progress import counted, note
from saccade.features.records import Shard

EXTENSIONS = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"}
    | {".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".heic", ".heif", ".hif", ".avif"}
    | {".jxl", ".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx", ".jph"}
)
# Synology's and QNAP's thumbnails, and Windows' deleted files, are hidden without a dot.
_HIDDEN = frozenset({"@eaDir", "@Recycle", "#recycle", "$RECYCLE.BIN"})


class Selection:
    """`names` are the images', in order. `left_out` has a cause for each other one."""

    def __init__(self, folder: Path, image_lists: Sequence[Path], shard: Shard | None) -> None:
        is_one_image = os.path.isfile(folder) and not image_lists
        if not is_one_image and not os.path.isdir(folder):
            raise SaccadeError(f"{folder} is not a folder; name the one that holds the images")
        self.folder, self.shard = folder.parent if is_one_image else folder, shard
        self.names: list[str] = []
        self.left_out: dict[str, str] = {}
        if is_one_image:
            names = {folder.name}
        else:
            names = self._listed(image_lists) if image_lists else self._found()
        for name in sorted(names):
            stopping.check()
            if shard is None or shard.holds(name):
                self._take(name)

    def _take(self, name: str) -> None:
        if not name.isascii() and sys.getfilesystemencoding() != "utf-8":
            self.left_out[name] = "this locale would misread its name; set PYTHONUTF8=1"
            return
        try:
            name.encode()
            if _is_outside(name):
                self.left_out[name] = f"it is outside {self.folder}"
            elif stat.S_ISREG((self.folder / name).stat().st_mode):
                self.names.append(name)
            else:
                self.left_out[name] = "it is not a regular file"
        except UnicodeError:
            self.left_out[name] = "its name is not UTF-8, which hloc and COLMAP need; rename it"
        except OSError as error:
            self.left_out[name] = error.strerror or str(error)

    def _found(self) -> set[str]:
        names = set()
        others: Counter[str] = Counter()
        for name in self._walk():
            extension = posixpath.splitext(name)[1].lower()
            if extension in EXTENSIONS:
                names.add(name)
            else:
                others[extension or "none"] += 1
        if not names and not self.left_out:
            raise SaccadeError(
                f"no file in {self.folder} has an image's extension; "
                "name another folder, or the files with --image-list"
            )
        if others:
            kinds = ", ".join(f"{kind} ({count:,})" for kind, count in others.most_common(8))
            note(f"ignoring {counted(others.total(), 'file')} by extension: {kinds}")
        return names

    def _walk(self) -> Iterator[str]:
        """Follows links, except to a folder that it is already inside."""
        pending: list[tuple[str, tuple[str, ...]]] = [("", ())]
        while pending:
            stopping.check()
            prefix, parents = pending.pop()
            real = os.path.realpath(self.folder / prefix)
            if real in parents:
                continue
            try:
                entries = os.listdir(real)
            except OSError as error:
                self.left_out[prefix or "./"] = error.strerror or str(error)
                continue
            for entry in entries:
                if entry.startswith(".") or entry in _HIDDEN:
                    continue
                if os.path.isdir(os.path.join(real, entry)):
                    pending.append((f"{prefix}{entry}/", (*parents, real)))
                else:
                    yield prefix + entry

    def _listed(self, image_lists: Sequence[Path]) -> set[str]:
        names = set()
        for path in image_lists:
            found = {name for _, line in lists.lines(path) if (name := self._name_in(line))}
            if not found:
                raise SaccadeError(f"{path} names no image; give one name on each line")
            names |= found
        return names

    def _name_in(self, line: str) -> str | None:
        """The first reading of it that is a file in the folder. Failing that, the likeliest."""
        spellings = [*lists.spellings(line), *lists.spellings(lists.without_camera(line))]
        # The second kind is a path from the working folder, as `find photos` prints.
        names = [*spellings, *(os.path.relpath(path, self.folder) for path in spellings)]
        for name in names:
            if not _is_outside(name) and os.path.lexists(self.folder / name):
                return name
        return None if lists.is_comment(line) else spellings[-1]


def _is_outside(name: str) -> bool:
    return name.split("/")[0] in ("", "..")
