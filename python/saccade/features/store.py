"""The images of one output: those in the file, and the newer ones in its journal."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from saccade.errors import SaccadeError
from saccade.features.hdf5 import FeatureFile, write_features
from saccade.features.journal import Journal
from saccade.features.origin import Origin
from saccade.features.progress import tracked
from saccade.features.records import Features, Recipe
from saccade.output_lock import OutputLock


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.journal = Journal(path)
        self.recipe = self.journal.recipe
        self.origins: dict[str, Origin] = {}
        self.left_out = 0
        """How many files the run that last wrote the file could not use."""
        if os.path.exists(path):
            with contextlib.closing(FeatureFile(path)) as file:
                self.recipe = file.recipe()
                self.origins = file.origins()
                self.left_out = file.left_out()
        if self.journal.recipe and self.recipe:
            if self.origins and (differs := self.recipe.difference(self.journal.recipe)):
                raise SaccadeError(
                    f"{path} was made with {differs[0]}, and {self.journal.path} with "
                    f"{differs[1]}; move one of them away"
                )
            self.recipe = self.journal.recipe
        self.origins |= self.journal.origins

    def __iter__(self) -> Iterator[Features]:
        if os.path.exists(self.path):
            with contextlib.closing(FeatureFile(self.path)) as file:
                for name in self.origins:
                    if name not in self.journal.origins:
                        yield file.features(name)
        yield from self.journal

    def add(self, recipe: Recipe, features: Features, lock: OutputLock) -> None:
        lock.confirm()
        self.journal.append(recipe, features)
        self.origins[features.name] = features.origin

    def finish(self, recipe: Recipe, left_out: int, lock: OutputLock) -> None:
        """Moves the journal into the file. Cut short at any point, it can be done again."""
        waiting = len(self.journal.origins)
        if waiting or not self.origins:
            images = tracked(self.journal, "writing", waiting, f"{recipe.noun}s")
            write_features(self.path, recipe, lock.confirmed(images), left_out)
        lock.confirm()
        self.journal.remove()
