"""The ways to make a `torch.export` program of a module, with PyTorch's public functions alone."""

import contextlib
import functools
import io
import json
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from saccade.archive import reproducible, with_manifest
from saccade.errors import SaccadeError, first_line
from saccade.exporting import probes
from saccade.exporting.checks import Candidate, Mismatch, Reference, SizeRefused
from saccade.exporting.outputs import with_named_inputs
from saccade.exporting.probes import Axis
from saccade.files import write_atomically

REMEDY = (
    "rewrite any code that branches on a tensor's values with torch.where or torch.cond, or write "
    "a .pt file"
)
SERVED_HIGHER_ORDER = ("cond", "while_loop", "wrap_with_set_grad_enabled", "wrap_with_autocast")
GUARD_FAILURES = ("Guard failed: ", "Expected input at ")


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """A failed export prints the whole graph so far, and its exception says enough."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(level)


def _nodes(program: ExportedProgram) -> Iterator[torch.fx.Node]:
    for part in program.graph_module.modules():
        if isinstance(part, torch.fx.GraphModule):
            yield from part.graph.nodes


def _check_operators(program: ExportedProgram) -> None:
    for node in _nodes(program):
        is_higher_order = getattr(node.target, "namespace", None) == "higher_order"
        if is_higher_order and str(node.target) not in SERVED_HIGHER_ORDER:
            raise Mismatch(f"needs the operator {node.target}, which is served only with aot=True")


def _saved(program: ExportedProgram, item: Sequence[Tensor]) -> bytes:
    """With no source lines, and none of the example's values, which may be private."""
    for node in _nodes(program):
        node.meta.pop("stack_trace", None)
        node.meta.pop("from_node", None)
    # With no example at all, PyTorch would not check the guards.
    program.example_inputs = tuple(t.new_zeros(()).expand(t.shape) for t in item), {}
    archive = io.BytesIO()
    torch.export.save(program, archive)
    return archive.getvalue()


def _export(reference: Reference, axes: Sequence[Axis], batched: bool) -> Candidate:
    # An axis of length 1 would be taken as fixed.
    item = probes.together([reference.inputs.item] * (2 if batched else 1))
    shapes: list[dict[int, Any]] = [{0: Dim.DYNAMIC} if batched else {} for _ in item]
    for index, axis in axes:
        shapes[index][axis] = Dim.AUTO
    with _quietly():
        flat = with_named_inputs(reference.flat())
        program = torch.export.export(flat, tuple(item), dynamic_shapes=tuple(shapes))
        _check_operators(program)
        archive = reproducible(_saved(program, item))
        loaded = torch.export.load(io.BytesIO(archive)).module()

    def run(tensors: Sequence[Tensor]) -> object:
        try:
            return loaded(*tensors)
        except (AssertionError, RuntimeError) as error:
            if str(error).startswith(GUARD_FAILURES):
                raise SizeRefused(f"refuses that size ({first_line(error)})") from error
            raise

    return Candidate(archive, run, axes)


def from_general_to_fixed(
    reference: Reference,
    axes: Sequence[Axis],
    verb: str,
    build: Callable[[Sequence[Axis], bool], Candidate],
) -> dict[str, Callable[[], Candidate]]:
    """`build` is given the axes that may vary, and whether the batch may."""
    for name, part in reference.module.named_modules():
        if isinstance(part, torch.jit.ScriptModule):
            raise SaccadeError(
                f"a .pt2 file cannot be made of TorchScript, which {name or 'the module'} is; "
                "give the module that it was made from, or write a .pt file"
            )
    # Per-image lists have a fixed length once they are exported.
    single = reference.per_image or reference.inputs.per_image or reference.max_batch == 1
    return {
        f"{verb} for {'any batch' if batched else 'one item'} of "
        f"{'any' if free else 'one'} size": functools.partial(build, free, batched)
        for free in (axes, ())
        for batched in ([False] if single else [True, False])
    }


def ways(reference: Reference, axes: Sequence[Axis]) -> dict[str, Callable[[], Candidate]]:
    return from_general_to_fixed(reference, axes, "exported", functools.partial(_export, reference))


def _without_guards(name: str, content: bytes) -> bytes:
    if not name.endswith("/models/model.json"):
        return content
    return json.dumps(json.loads(content) | {"guards_code": []}).encode()


def save_unchecked(
    network: nn.Module, images: Tensor, manifest: Mapping[str, object], path: Path
) -> None:
    """For saccade's own networks, which take any size and never look at it.

    PyTorch's guards would rule out sizes for reasons of its own: in 2.10, every odd one at a pool.
    """
    free = dict.fromkeys((0, 2, 3), Dim.DYNAMIC)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        program = torch.export.export(network.eval(), (images,), dynamic_shapes=(free,))
        archive = reproducible(_saved(program, [images]), _without_guards)
    write_atomically(path, with_manifest(archive, manifest))
