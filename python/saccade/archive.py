"""Model files, which are zip archives, with the daemon's manifest inside."""

import io
import json
import zipfile
from collections.abc import Callable, Mapping

TORCHSCRIPT_SUFFIX = ".pt"
PROGRAM_SUFFIX = ".pt2"
MANIFEST_NAME = "saccade.json"
# The first quotes source files and their paths, the second hashes it. Loading needs neither.
INCIDENTAL_MEMBERS = (".debug_pkl", "/serialization_id")


def reproducible(
    archive: bytes, edit: Callable[[str, bytes], bytes] = lambda _, same: same
) -> bytes:
    """The archive with nothing left that tells where or when it was made, and members edited."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as source, zipfile.ZipFile(result, "w") as target:
        for name in source.namelist():
            if not name.endswith(INCIDENTAL_MEMBERS):
                # A bare ZipInfo has a fixed date, where a name alone would get today's.
                target.writestr(zipfile.ZipInfo(name), edit(name, source.read(name)))
    return result.getvalue()


def with_manifest(archive: bytes, manifest: Mapping[str, object]) -> bytes:
    """All three formats keep extra files in the same place, under their one root folder."""
    result = io.BytesIO(archive)
    with zipfile.ZipFile(result, "a") as target:
        root = target.namelist()[0].partition("/")[0]
        target.writestr(zipfile.ZipInfo(f"{root}/extra/{MANIFEST_NAME}"), json.dumps(manifest))
    return result.getvalue()
