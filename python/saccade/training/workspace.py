"""The folder that lets a run resume: its labelled scenes and its latest checkpoint."""

import dataclasses
import hashlib
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from saccade.errors import SaccadeError
from saccade.files import write_atomically
from saccade.training.dataset import Scene, label_scenes
from saccade.training.settings import Settings
from saccade.training.trainer import Trainer, steady_steps

CHECKPOINT = "checkpoint.pth"


def _save(path: Path, value: object) -> None:
    buffer = io.BytesIO()
    torch.save(value, buffer)
    write_atomically(path, buffer.getvalue())


def _load(path: Path) -> Any:
    try:
        return torch.load(path, weights_only=True)
    except Exception as error:  # A damaged archive can raise nearly anything.
        raise SaccadeError(f"{path} is damaged; delete it to have it made again") from error


class Workspace:
    def __init__(self, folder: Path, settings: Settings, photos: Sequence[Image.Image]) -> None:
        self._folder = folder
        self._checkpoint = folder / CHECKPOINT
        self._settings = settings
        self._photos = photos
        digest = hashlib.sha256(b"".join(photo.tobytes() for photo in photos)).hexdigest()[:12]
        self._scenes_name = f"scenes-{settings.scenes}-{settings.seed}-{digest}.pth"
        self._run = dataclasses.asdict(settings) | {"photos": digest}

    def scenes(self) -> list[Scene]:
        path = self._folder / self._scenes_name
        if not path.exists():
            _save(path, label_scenes(self._photos, self._settings.scenes, self._settings.seed))
        return list(_load(path))

    def save(self, trainer: Trainer) -> None:
        _save(self._checkpoint, {"run": self._run, "trainer": trainer.state()})

    def resume(self, trainer: Trainer) -> None:
        """Restore the checkpoint, if there is one. Refuse one that this run would not have made."""
        if not self._checkpoint.exists():
            return
        saved = _load(self._checkpoint)
        changed = [name for name, value in self._run.items() if saved["run"].get(name) != value]
        shorter = min(saved["run"]["steps"], self._settings.steps)
        if "steps" in changed and saved["trainer"]["steps_done"] <= steady_steps(shorter):
            changed.remove("steps")
        if changed:
            raise SaccadeError(
                f"{self._checkpoint} belongs to a run with another --{changed[0]}; "
                "repeat that run's options or give another --work folder"
            )
        trainer.restore(saved["trainer"])
