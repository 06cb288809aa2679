"""The ways to make a `torch.export` program of a module, with PyTorch's public functions alone."""

import contextlib
import functools
import inspect
import io
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from saccade.archive import PROGRAM_SUFFIX, with_manifest
from saccade.errors import SaccadeError, first_line
from saccade.exporting import guards, probes
from saccade.exporting.checks import Candidate, Mismatch, Reference, SizeRefused
from saccade.exporting.outputs import with_named_inputs
from saccade.exporting.probes import Axis
from saccade.files import write_atomically

REMEDY = (
    "rewrite any code that branches on a tensor's values with torch.where or torch.cond, or write "
    "a .pt file"
)
SERVED_HIGHER_ORDER = ("cond", "while_loop", "wrap_with_set_grad_enabled", "wrap_with_autocast")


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


def _saved(program: ExportedProgram, item: Sequence[object]) -> bytes:
    """With no source lines, and none of the example's values, which may be private."""
    for node in _nodes(program):
        node.meta.pop("stack_trace", None)
        node.meta.pop("from_node", None)
    # With no example at all, PyTorch would not check the guards when it loads the file.
    program.example_inputs = (
        tuple(t.new_zeros(()).expand(t.shape) if isinstance(t, Tensor) else t for t in item),
        {},
    )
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
        archive = _saved(program, item)
        loaded = torch.export.load(io.BytesIO(archive)).module(check_guards=False)
    kept = guards.read(archive)
    names = list(inspect.signature(flat.forward).parameters)

    def broken(tensors: Sequence[Tensor]) -> list[str]:
        return guards.broken(kept, dict(zip(names, tensors, strict=True)))

    def run_unguarded(tensors: Sequence[Tensor]) -> object:
        try:
            return loaded(*tensors)
        except RuntimeError as error:
            if str(error).startswith("Expected input at "):
                raise SizeRefused(f"refuses that size ({first_line(error)})") from error
            raise

    def run(tensors: Sequence[Tensor]) -> object:
        if rules := broken(tensors):
            raise SizeRefused(f"takes only sizes where {guards.readable(rules[0])}")
        return run_unguarded(tensors)

    needless = reference.needless_guards(run_unguarded, axes, broken)
    kept = [guard for guard in kept if guard not in needless]
    return Candidate(guards.with_only(archive, kept), run, axes)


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


def save_unchecked(
    network: nn.Module,
    example: tuple[object, ...],
    free: tuple[object, ...],
    manifest: Mapping[str, object],
    path: Path,
) -> None:
    """For saccade's own networks, which take any size. `free` is their dynamic_shapes."""
    if path.suffix != PROGRAM_SUFFIX:
        raise SaccadeError(
            f"this model is written by torch.export; give -o a name that ends in {PROGRAM_SUFFIX}"
        )
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        program = torch.export.export(network.eval(), example, dynamic_shapes=free)
        archive = guards.without_any(_saved(program, example))
    write_atomically(path, with_manifest(archive, manifest))
