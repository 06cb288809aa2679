"""Comparing a model file with the module that it came from, to find how far it may be trusted."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from saccade.errors import SaccadeError
from saccade.exporting import probes
from saccade.exporting.inputs import Inputs
from saccade.exporting.outputs import Flat, Outputs, Run, flatten, per_image_lists
from saccade.exporting.probes import Axis, Batch
from saccade.exporting.source import explain, line_of_forward


@dataclass(frozen=True)
class Candidate:
    """A file without its manifest, the same file loaded, and what it was built to take."""

    archive: bytes
    run: Run
    axes: Sequence[Axis]
    max_batch: int | None = None


@dataclass
class Verdict:
    max_batch: int | None
    free_axes: list[Axis] = field(default_factory=list)
    difference: float = 0.0
    notes: list[str] = field(default_factory=list)
    shortfalls: int = 0  # Limits that the file has and the module has not.


class Mismatch(Exception):
    """The file does not give the module's answer. The message completes "the file ..."."""


class SizeRefused(Mismatch):
    """By a guard, and so the daemon would answer `wrong_size` and nothing wrong."""


class _Model:
    def __init__(self, run: Run, item: Batch) -> None:
        # A model may write into its input.
        self._run: Run = lambda batch: run([tensor.clone() for tensor in batch])
        self.per_image = per_image_lists(self._run, item)

    def __call__(self, batch: Batch) -> Outputs:
        return flatten(self._run(batch), self.per_image)


def _difference(found: Tensor, expected: Tensor) -> float:
    """As a share of the largest value or, for whole numbers, the share of them that differ."""
    if found.shape != expected.shape:
        return math.inf
    if not expected.numel():
        return 0.0
    if not expected.is_floating_point():
        return float((found != expected).float().mean())
    found, expected = found.float(), expected.float()
    same = (found == expected) | (found.isnan() & expected.isnan())
    error = float((found - expected).abs().masked_fill(same, 0).nan_to_num(math.inf).max())
    return error / max(float(expected.nan_to_num(0, 0, 0).abs().max()), 1e-6)


def _how(found: Tensor, expected: Tensor, difference: float) -> str:
    if found.shape != expected.shape:
        return f"of shape {list(found.shape)}, not {list(expected.shape)}"
    return "NaN or infinite in other places" if difference > 1e30 else f"off by {difference:.2g}"


def _run(model: _Model, batch: Batch) -> Outputs:
    try:
        return model(batch)
    except Mismatch:
        raise
    except Exception as error:
        raise Mismatch(f"fails ({explain(error)})") from error


def _batched(output: Tensor | list[Tensor]) -> Tensor:
    return torch.stack(output) if isinstance(output, list) else output


def _failure(model: _Model, batch: Batch) -> Mismatch | None:
    try:
        _run(model, batch)
    except Mismatch as mismatch:
        return mismatch
    return None


def _row(outputs: Outputs, index: int, count: int) -> Outputs:
    for name, output in outputs.items():
        if (isinstance(output, Tensor) and not output.dim()) or len(output) != count:
            raise Mismatch(f"gives a {name} whose first axis is not the batch")
    return {name: output[index : index + 1] for name, output in outputs.items()}


class Reference:
    """A module in eval mode, and its answers."""

    def __init__(
        self,
        module: nn.Module,
        inputs: Inputs,
        tolerance: float,
        multiple: int,
        max_batch: int | None,
    ) -> None:
        self.module = module
        self.inputs = inputs
        self.max_batch = max_batch
        self._tolerance = tolerance
        self._multiple = multiple
        self._model = _Model(lambda batch: inputs.call(module, batch), inputs.item)
        self.per_image = self._model.per_image
        example = self._answer_to_example()
        self.output_names = list(example)
        others = [(item, self._answer(item)) for item in probes.other_values(inputs.item)]
        self._known = [(inputs.item, example)]
        self._known += [(item, answer) for item, answer in others if answer is not None]

    def flat(self) -> Flat:
        return Flat(self.module, self.inputs, self.per_image)

    def _answer_to_example(self) -> Outputs:
        try:
            first, second = self._model(self.inputs.item), self._model(self.inputs.item)
        except SaccadeError:
            raise
        except Exception as error:
            raise SaccadeError(
                f"the module fails on the example's first item ({explain(error)}); give an "
                "example that forward takes on the CPU, with the batch as each tensor's first axis"
            ) from error
        if not first:
            raise SaccadeError(
                f"{line_of_forward(self.module)} returns no tensor; have it return its results"
            )
        try:
            self._compare(second, first)
        except Mismatch as mismatch:
            raise SaccadeError(
                "the module gives two answers to the same input, even in eval mode: the second "
                f"run {mismatch}; take out its random numbers and whatever it remembers between "
                "calls"
            ) from None
        return first

    def _answer(self, batch: Batch) -> Outputs | None:
        try:
            return self._model(batch)
        except Exception:  # A module may refuse an input in any way.
            return None

    def _compare(self, found: Outputs, expected: Outputs) -> float:
        """By position, since a scripted module may nest its outputs otherwise."""
        if len(found) != len(expected):
            raise Mismatch(
                f"gives the outputs {', '.join(found)} in place of {', '.join(expected)}"
            )
        largest = 0.0
        for output, (name, wanted) in zip(found.values(), expected.items(), strict=True):
            difference = _difference(_batched(output), _batched(wanted))
            if difference > self._tolerance:
                how = _how(_batched(output), _batched(wanted), difference)
                raise Mismatch(f"gives another {name} ({how})")
            largest = max(largest, difference)
        return largest

    def _agree(self, model: _Model, known: Sequence[tuple[Batch, Outputs]]) -> float:
        """Run the items as one batch, and compare each with the module's answer to it alone."""
        found = _run(model, probes.together([item for item, _ in known]))
        if len(known) == 1:
            return self._compare(found, known[0][1])
        rows = (_row(found, index, len(known)) for index in range(len(known)))
        return max(map(self._compare, rows, (answer for _, answer in known)))

    def _check_batches(self, file: _Model, verdict: Verdict) -> None:
        count = min(3, verdict.max_batch or 3)
        known = (self._known * 3)[: max(count, 2)]
        try:
            if count == 1:
                raise Mismatch("could not be built to take it")
            verdict.difference = max(verdict.difference, self._agree(file, known))
            return
        except Mismatch as mismatch:
            cause = f"the file {mismatch}"
        try:
            self._agree(self._model, known)
            verdict.shortfalls += 1
        except Mismatch as mismatch:
            cause = f"the module {mismatch}"
        verdict.max_batch = 1
        verdict.notes.append(f"items run one at a time: in a batch, {cause}")

    def _agree_at(self, file: _Model, items: list[Batch]) -> float | None:
        """None if the module refuses that size, and the file does too."""
        known = [(item, answer) for item in items if (answer := self._answer(item)) is not None]
        shapes = " and ".join(str(list(tensor.shape[1:])) for tensor in items[0])
        try:
            if known:
                return self._agree(file, known)
        except Mismatch as mismatch:
            raise type(mismatch)(f"at {shapes}, the file {mismatch}") from None
        if not _failure(file, items[0]) and (failure := _failure(self._model, items[0])):
            raise Mismatch(f"at {shapes}, the file answers and the module {failure}")
        return None

    def _lengths(self, group: list[Axis]) -> list[int]:
        index, axis = group[0]
        return probes.other_lengths(self.inputs.item[index].shape[axis], self._multiple)

    def _try_sizes(
        self, file: _Model, batches: list[list[Batch]], refusals: list[Mismatch]
    ) -> list[float]:
        """The differences for each batch that both the module and the file take."""
        differences = []
        for items in batches:
            try:
                differences.append(self._agree_at(file, items))
            except SizeRefused as refusal:
                refusals.append(refusal)
        return [difference for difference in differences if difference is not None]

    def _trials(self, group: list[Axis]) -> list[list[Batch]]:
        item = self._known[:2][-1][0]  # Noise where it may be, since an example can be blank.
        lengths = self._lengths(group)
        trials = [probes.stretched(item, group, length) for length in lengths]
        if len(group) > 1:
            trials += [probes.stretched(item, [axis], lengths[0]) for axis in group]
        return [[trial] for trial in trials]

    def _check_sizes(self, file: _Model, axes: Sequence[Axis], verdict: Verdict) -> None:
        items = [item for item, _ in self._known[: 1 if verdict.max_batch == 1 else 2]]
        free: list[Axis] = []
        differences: list[float] = []
        refusals: list[Mismatch] = []
        try:
            for group in probes.alike(self.inputs.item, axes):
                if found := self._try_sizes(file, self._trials(group), refusals):
                    free += group
                    differences += found
                    shortest = min(self._lengths(group))
                    items = [probes.stretched(item, group, shortest) for item in items]
            if free:  # Everything changes at once.
                differences += self._try_sizes(file, [items], refusals)
            elif refusals:
                raise refusals[0]
        except Mismatch as mismatch:
            verdict.shortfalls += 1
            verdict.notes.append(f"it takes only the example's size: {mismatch}")
            return
        verdict.free_axes = free
        verdict.notes += [f"it does not take every size: {first}" for first in refusals[:1]]
        verdict.difference = max([verdict.difference, *differences])

    def needless_guards(
        self, run: Run, axes: Sequence[Axis], broken: Callable[[Batch], list[str]]
    ) -> set[str]:
        """Those that some trial breaks, where the file without them always answers as the module.

        PyTorch makes a guard of whatever held for the example, such as that a slice was contiguous.
        """
        file = _Model(run, self.inputs.item)
        item = self._known[:2][-1][0]
        trials = [[item], *([probes.stretched(item, axes, side)] for side in probes.TINY_SIDES)]
        for group in probes.alike(self.inputs.item, axes):
            trials += self._trials(group)
        needless: set[str] = set()
        needed: set[str] = set()
        for items in trials:
            if not (guards := broken(items[0])):
                continue
            try:
                if self._agree_at(file, items) is not None:
                    needless.update(guards)
            except SizeRefused:
                continue  # By a range, which stays.
            except Mismatch:
                needed.update(guards)
        return needless - needed

    def judge(self, candidate: Candidate) -> Verdict:
        """Raises Mismatch if the file is wrong even for single items of the example's size."""
        file = _Model(candidate.run, self.inputs.item)
        verdict = Verdict(min(filter(None, (self.max_batch, candidate.max_batch)), default=None))
        for index, known in enumerate(self._known):
            try:
                verdict.difference = max(verdict.difference, self._agree(file, [known]))
            except Mismatch as mismatch:
                where = "other values than the example's" if index else "the example"
                raise Mismatch(f"{mismatch} on {where}") from None
        # Their answers are not compared, since a flat image is full of ties that rounding decides.
        for item in probes.extremes(self.inputs.item):
            if (failure := _failure(file, item)) and self._answer(item) is not None:
                raise Mismatch(f"{failure} on other values than the example's")
        if self.max_batch != 1:
            self._check_batches(file, verdict)
        self._check_sizes(file, candidate.axes, verdict)
        return verdict
