"""A training run from end to end: photographs in, a model file out."""

from collections.abc import Callable
from pathlib import Path
from statistics import fmean

from saccade.output_lock import lock_output
from saccade.superpoint.exporter import save_network
from saccade.superpoint.manifest import keypoints_manifest
from saccade.training.photos import Photos
from saccade.training.settings import Settings
from saccade.training.trainer import Trainer
from saccade.training.validation import summary, validation_pairs
from saccade.training.workspace import CHECKPOINT, Workspace

DESCRIPTION = "A slim SuperPoint trained for saccade; not the published weights"
VALIDATION_PAIRS = 36


def train(
    settings: Settings,
    photos: Photos,
    work: Path,
    output: Path,
    checkpoint_every: int,
    report: Callable[[str], None],
) -> None:
    """Train, or resume from `work`. The last step's weights are exported, whatever they score."""
    with lock_output(work / CHECKPOINT, "--work") as lock:
        workspace = Workspace(work, settings, photos.training)
        trainer = Trainer(settings)
        workspace.resume(trainer)
        report(f"preparing {settings.scenes} scenes; {trainer.steps_done} steps are already done")
        scenes = workspace.scenes()
        pairs = validation_pairs(photos.validation, VALIDATION_PAIRS)
        losses = []
        while trainer.steps_done < settings.steps:
            losses.append(trainer.step(scenes))
            if trainer.steps_done % checkpoint_every == 0 or trainer.steps_done == settings.steps:
                lock.confirm()
                workspace.save(trainer)
                report(
                    f"step {trainer.steps_done} of {settings.steps}: loss {fmean(losses):.3f}, "
                    + summary(trainer.student.folded(), pairs)
                )
                losses.clear()
    manifest = keypoints_manifest(DESCRIPTION, "half_pixel")
    save_network(trainer.student.folded(), manifest, output)
