"""Model files, which are zip archives, with the daemon's manifest inside."""

import io
import json
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

# PyTorch 2.16 has no torch.jit.script. This is the function that the name stood for.
from torch.jit._script import script

from saccade.files import write_atomically

TORCHSCRIPT_SUFFIX = ".pt"
PACKAGE_SUFFIX = ".pt2"
MANIFEST_NAME = "saccade.json"
# The first quotes source files and their paths, the second hashes it. Loading needs neither.
INCIDENTAL_MEMBERS = (".debug_pkl", "/serialization_id")


def reproducible(archive: bytes) -> bytes:
    """The archive with nothing left that tells where or when it was made."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as source, zipfile.ZipFile(result, "w") as target:
        for name in source.namelist():
            if not name.endswith(INCIDENTAL_MEMBERS):
                # A bare ZipInfo has a fixed date, where a name alone would get today's.
                target.writestr(zipfile.ZipInfo(name), source.read(name))
    return result.getvalue()


def with_manifest(archive: bytes, manifest: Mapping[str, object]) -> bytes:
    """Both formats keep extra files in the same place, under their one root folder."""
    result = io.BytesIO(archive)
    with zipfile.ZipFile(result, "a") as target:
        root = target.namelist()[0].partition("/")[0]
        target.writestr(zipfile.ZipInfo(f"{root}/extra/{MANIFEST_NAME}"), json.dumps(manifest))
    return result.getvalue()


def save_torchscript(network: nn.Module, manifest: Mapping[str, object], path: Path) -> None:
    """For saccade's own networks, which are written to be scripted and need no checks."""
    with warnings.catch_warnings():
        # PyTorch warns that TorchScript is deprecated, which the user can do nothing about.
        warnings.filterwarnings("ignore", message=r".*torch\.jit\.")
        scripted: Any = script(network.eval())
        archive = scripted.save_to_buffer(_extra_files={MANIFEST_NAME: json.dumps(manifest)})
    write_atomically(path, reproducible(archive))
