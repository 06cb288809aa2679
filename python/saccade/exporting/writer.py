"""The steps of `saccade.export`: copy the module, find the best file that holds, and write it."""

import copy
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from saccade.archive import PROGRAM_SUFFIX, TORCHSCRIPT_SUFFIX, with_manifest
from saccade.errors import SaccadeError, first_line
from saccade.exporting import Device, Exported, probes, program
from saccade.exporting import manifest as manifests
from saccade.exporting.checks import Candidate, Mismatch, Reference, Verdict
from saccade.exporting.inputs import Inputs
from saccade.exporting.source import explain
from saccade.files import write_atomically

TOLERANCE = 1e-3
LOW_PRECISION_TOLERANCE = 3e-2  # Half precision, or a GPU's TF32.


def _check_suffix(path: Path, aot: bool) -> None:
    if path.suffix not in (PROGRAM_SUFFIX, TORCHSCRIPT_SUFFIX):
        raise SaccadeError(
            f"the name {path} does not tell which format to write; end it in .pt2 for "
            "torch.export's, or in .pt for TorchScript"
        )
    if aot and path.suffix != PROGRAM_SUFFIX:
        raise SaccadeError(f"{path} would be TorchScript, which is not compiled; end it in .pt2")


def _uncopyable(module: nn.Module, computed: dict[int, Any]) -> str:
    for prefix, part in module.named_modules():
        for name, value in vars(part).items():
            try:
                if name != "_modules":
                    copy.deepcopy(value, computed | {id(each): each for each in module.modules()})
            except Exception:
                return f"the module's attribute {f'{prefix}.{name}'.lstrip('.')}"
    return "the module"


def _private_copy(module: object) -> nn.Module:
    if not isinstance(module, nn.Module):
        raise SaccadeError(
            f"a {type(module).__name__} cannot be exported; give a torch.nn.Module with its "
            "weights loaded"
        )
    module = getattr(module, "_orig_mod", module)  # What torch.compile wraps.
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        module = module.module
    assert isinstance(module, nn.Module)
    # deepcopy refuses a computed tensor, such as the one that weight_norm keeps.
    computed = {
        id(value): value.detach().clone()
        for part in module.modules()
        for value in vars(part).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    try:
        return copy.deepcopy(module, dict(computed)).cpu().eval()
    except Exception as error:
        raise SaccadeError(
            f"{_uncopyable(module, computed)} cannot be copied to the CPU ({first_line(error)}); "
            "remove from the module what copy.deepcopy cannot copy"
        ) from error


def _default_tolerance(module: nn.Module, on_gpu: bool) -> float:
    halves = any(p.dtype in (torch.float16, torch.bfloat16) for p in module.parameters())
    return LOW_PRECISION_TOLERANCE if on_gpu or halves else TOLERANCE


def _best(
    reference: Reference, ways: Mapping[str, Callable[[], Candidate]], remedy: str, first: bool
) -> tuple[bytes, Verdict]:
    """The file that falls least short of the module or, with `first`, the first that is right."""
    found: list[tuple[bytes, Verdict]] = []
    causes: dict[str, str] = {}
    failure: Exception | None = None
    for way, build in ways.items():
        try:
            candidate = build()
            verdict = reference.judge(candidate)
        except Mismatch as mismatch:
            causes[f"the file {mismatch}"] = way
            continue
        except Exception as error:  # The compilers raise nearly anything.
            causes[f"PyTorch fails ({explain(error)})"] = way
            failure = error
            continue
        if first:
            verdict.notes += [f"when {way}, {cause}" for cause, way in causes.items()]
        found.append((candidate.archive, verdict))
        if first or not verdict.shortfalls:
            break
    if not found:
        said = ", and ".join(f"when {way}, {cause}" for cause, way in causes.items())
        rounding = ", or raise tolerance if that is only rounding" if "off by" in said else ""
        raise SaccadeError(f"cannot export the module: {said}; {remedy}{rounding}") from failure
    return min(found, key=lambda entry: entry[1].shortfalls)


def write(
    module: nn.Module,
    path: Path,
    example: object,
    keys: Mapping[str, Any],
    device: Device,
    fixed_size: bool,
    tolerance: float | None,
    aot: bool,
) -> Exported:
    _check_suffix(path, aot)
    manifest = manifests.given(keys)
    device = manifest.get("device", "auto") if device == "auto" else device
    if device not in ("auto", "cpu", "cuda"):
        raise SaccadeError(f"there is no device {device!r}; give 'auto', 'cpu' or 'cuda'")
    if device != "auto":
        manifest["device"] = device

    # PyTorch warns of its own deprecations, and of tracing's hazards, which the checks cover.
    with warnings.catch_warnings(), torch.inference_mode(False), torch.no_grad():
        warnings.simplefilter("ignore")
        module = _private_copy(module)
        inputs = Inputs(module, example)
        fixed_size = manifests.sets_size(manifest, inputs) or fixed_size
        axes = [] if fixed_size else probes.sides(inputs.item, manifests.is_channels_last(manifest))
        if tolerance is None:
            tolerance = _default_tolerance(module, aot and device == "cuda")
        multiple = manifest.get("input", {}).get("multiple_of", 1)
        reference = Reference(module, inputs, tolerance, multiple, manifest.get("max_batch"))
        manifest["outputs"] = manifests.output_names(manifest, reference)
        if aot:
            from saccade.exporting import package  # Importing the compiler takes seconds.

            ways = package.ways(reference, axes, "cuda" if device == "cuda" else "cpu")
            archive, verdict = _best(reference, ways, program.REMEDY, first=True)
        elif path.suffix == PROGRAM_SUFFIX:
            ways = program.ways(reference, axes)
            archive, verdict = _best(reference, ways, program.REMEDY, first=True)
        else:
            from saccade.exporting import torchscript  # It needs what PyTorch has made private.

            ways = torchscript.ways(reference, axes)
            archive, verdict = _best(reference, ways, torchscript.REMEDY, first=False)

    manifests.require_free_size(manifest, verdict)
    manifest = manifests.completed(manifest, inputs, verdict)
    write_atomically(path, with_manifest(archive, manifest))
    if (beside := path.with_suffix(".json")).exists():
        verdict.notes.append(f"the daemon will read {beside} in place of the manifest inside")
    return Exported(path, manifest, verdict.difference, tuple(verdict.notes))
