"""The ways to make TorchScript of a module. PyTorch 2.16 has them only under private names."""

import io
import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.jit._fuser import optimized_execution
from torch.jit._script import ScriptModule, script
from torch.jit._serialization import load

from saccade.archive import MANIFEST_NAME, reproducible
from saccade.errors import first_line
from saccade.exporting.checks import Candidate, Mismatch, Reference
from saccade.exporting.probes import Axis
from saccade.exporting.source import Line
from saccade.exporting.tracing import OTHER_PATH, trace_with_guards
from saccade.files import write_atomically

REMEDY = (
    "move any code that branches, loops or counts by a tensor's values, or that leaves PyTorch, "
    "into a function under @torch.jit.script, or out of the module"
)


def _candidate(
    module: Any,
    call: Callable[[Any, Sequence[Tensor]], object],
    axes: Sequence[Axis],
    checked_lines: Mapping[str, Line],
) -> Candidate:
    archive = reproducible(module.save_to_buffer())
    loaded = load(io.BytesIO(archive))  # type: ignore[no-untyped-call]

    def run(tensors: Sequence[Tensor]) -> object:
        try:
            with optimized_execution(False):  # Optimising for each shape takes longer than the run.
                return call(loaded, tensors)
        except Exception as error:
            # The file has only the line's number, since the daemon shows the message to clients.
            if line := checked_lines.get(first_line(error)):
                raise Mismatch(f"fails ({OTHER_PATH}{line})") from error
            raise

    return Candidate(archive, run, axes)


def ways(reference: Reference, axes: Sequence[Axis]) -> dict[str, Callable[[], Candidate]]:
    """In order of preference. A trace has the plainer graph, which the daemon optimises better."""

    def traced() -> Candidate:
        module, checked_lines = trace_with_guards(reference.flat())
        return _candidate(module, lambda f, batch: f(*batch), axes, checked_lines)

    def scripted() -> Candidate:
        return _candidate(script(reference.module), reference.inputs.call, axes, {})

    if not reference.inputs.daemon_can_pass():
        return {"traced": traced}
    if isinstance(reference.module, ScriptModule):
        return {"saved": scripted}
    if reference.per_image or reference.inputs.per_image:  # A trace would fix the list's length.
        return {"scripted": scripted, "traced": traced}
    return {"traced": traced, "scripted": scripted}


def save_unchecked(network: nn.Module, manifest: Mapping[str, object], path: Path) -> None:
    """For saccade's own networks, which are written to be scripted."""
    with warnings.catch_warnings():
        # PyTorch warns that TorchScript is deprecated, which the user can do nothing about.
        warnings.filterwarnings("ignore", message=r".*torch\.jit\.")
        scripted: Any = script(network.eval())
        archive = scripted.save_to_buffer(_extra_files={MANIFEST_NAME: json.dumps(manifest)})
    write_atomically(path, reproducible(archive))
