"""The ways to make TorchScript of a module."""

import io
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch.jit._fuser import optimized_execution
from torch.jit._script import ScriptModule, script
from torch.jit._serialization import load

from saccade.archive import reproducible
from saccade.exporting.checks import Candidate, Reference
from saccade.exporting.probes import Axis
from saccade.exporting.tracing import trace_with_guards

REMEDY = (
    "move any code that branches on a tensor's values, or that leaves PyTorch, into a function "
    "under @torch.jit.script, or out of the module"
)


def _candidate(
    module: Any, call: Callable[[Any, Sequence[Tensor]], object], axes: Sequence[Axis]
) -> Candidate:
    archive = reproducible(module.save_to_buffer())
    loaded = load(io.BytesIO(archive))  # type: ignore[no-untyped-call]

    def run(tensors: Sequence[Tensor]) -> object:
        with optimized_execution(False):  # Optimising for each shape takes longer than the run.
            return call(loaded, tensors)

    return Candidate(archive, run, axes)


def ways(reference: Reference, axes: Sequence[Axis]) -> dict[str, Callable[[], Candidate]]:
    """In order of preference. A trace has the plainer graph, which the daemon optimises better."""

    def traced() -> Candidate:
        return _candidate(trace_with_guards(reference.flat()), lambda f, batch: f(*batch), axes)

    def scripted() -> Candidate:
        return _candidate(script(reference.module), reference.inputs.call, axes)

    if not reference.inputs.daemon_can_pass():
        return {"traced": traced}
    if isinstance(reference.module, ScriptModule):
        return {"saved": scripted}
    if reference.per_image or reference.inputs.per_image:  # A trace would fix the list's length.
        return {"scripted": scripted, "traced": traced}
    return {"traced": traced, "scripted": scripted}
