"""Finding a checkpoint's bytes: in a file or folder, at a URL, or on Hugging Face."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from saccade.download import NotFoundError, download
from saccade.errors import SaccadeError

# What a transformers checkpoint calls its weights, the safer format first.
CHECKPOINT_FILES = ("model.safetensors", "pytorch_model.bin")
CHECKPOINT_SUFFIXES = (".pth", ".pt", ".safetensors", ".bin", ".ckpt", ".tar")
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
HUB = "https://huggingface.co"


@dataclass(frozen=True)
class PinnedFile:
    url: str
    git_blob: str


def read_pinned(pinned: PinnedFile) -> bytes:
    """Download a file and check it against the hash that `git hash-object` gives it."""
    content = download(pinned.url)
    found = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    if found != pinned.git_blob:
        raise SaccadeError(
            f"{pinned.url} has the git blob hash {found}, not {pinned.git_blob}; "
            "check for a proxy that alters downloads, or give --weights a copy that you trust"
        )
    return content


def _read_hub(name: str) -> bytes:
    hub = (os.environ.get("HF_ENDPOINT") or HUB).rstrip("/")
    token = os.environ.get("HF_TOKEN", "").strip()
    for file in CHECKPOINT_FILES:
        try:
            return download(f"{hub}/{name}/resolve/main/{file}", token)
        except NotFoundError:
            continue
    raise SaccadeError(
        f"{name} is neither a path here nor a Hugging Face model with "
        f"{' or '.join(CHECKPOINT_FILES)}; check its spelling"
    )


def _read_folder(folder: Path) -> bytes:
    for file in CHECKPOINT_FILES:
        if (folder / file).is_file():
            return (folder / file).read_bytes()
    raise SaccadeError(
        f"the folder {folder} holds neither {' nor '.join(CHECKPOINT_FILES)}; "
        "give --weights the checkpoint file itself"
    )


def read_source(source: str) -> bytes:
    """A path that exists wins over a Hugging Face name that is spelt the same."""
    if source.lower().startswith(("http://", "https://")):
        return download(source)
    path = Path(source)
    try:
        if source and path.is_dir():
            return _read_folder(path)
        if path.is_file():
            return path.read_bytes()
    except OSError as error:
        raise SaccadeError(
            f"cannot read {source} ({error.strerror}); check its path and permissions"
        ) from error
    # A mistyped weights/model.pth has the form of a name, but should not go to the network.
    if HUB_NAME.fullmatch(source) and path.suffix not in CHECKPOINT_SUFFIXES:
        return _read_hub(source)
    raise SaccadeError(
        f"there is no file {source!r}; give --weights a file, a folder, an http(s) URL "
        "or a Hugging Face name such as OWNER/MODEL"
    )


def read_weights(source: str, output: Path) -> bytes:
    """For a command that will write `output`."""
    if os.path.realpath(source) == os.path.realpath(output):
        raise SaccadeError(f"writing {output} would replace the weights; give -o another name")
    return read_source(source)
