"""The ways to make an AOTInductor package of a module."""

import contextlib
import functools
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch._inductor import aoti_compile_and_package, config
from torch.export import Dim, ExportedProgram
from torch.fx.experimental import _config as shapes_config

from saccade.errors import SaccadeError
from saccade.exporting import probes
from saccade.exporting.checks import Candidate, Reference
from saccade.exporting.probes import Axis
from saccade.exporting.program import from_general_to_fixed

LARGEST_BATCH = 256  # The most that the daemon's --max-batch may be.


def _options() -> dict[str, Any]:
    options: dict[str, Any] = {
        "cpp.dynamic_threads": True,  # Or else this machine's thread count is compiled in.
        "aot_inductor.precompile_headers": False,  # It only pays from the second package on.
    }
    has_avx2 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    if has_avx2 and getattr(config.cpp, "march", "") is None:
        # The default, -march=native, may use instructions that the package does not declare.
        # Convolutions and matrix products are libtorch's, which chooses its own when it runs.
        options |= {"cpp.march": "x86-64-v3", "cpp.simdlen": 256, "cpp.vec_isa_ok": True}
    return options


def _unguarded(choose: Callable[..., object]) -> Callable[..., object]:
    def choose_freely(*arguments: Any, **options: Any) -> object:
        tensor = arguments[0] if arguments else options["input"]
        shapes = getattr(getattr(tensor, "fake_mode", None), "shape_env", None)
        with shapes.suppress_guards() if shapes else contextlib.nullcontext():
            return choose(*arguments, **options)

    return choose_freely


@contextlib.contextmanager
def _whole_ranges() -> Iterator[None]:
    """Keep PyTorch from narrowing the sizes that a package takes for reasons of its own.

    It would rule out every length of 1, and whatever makes it choose another convolution than for
    the example: batches of 2 to 15 would be left. That choice is made again when the package runs.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(shapes_config.patch(backed_size_oblivious=True))  # type: ignore[attr-defined]
        for name in ("_select_conv_backend", "_conv_determine_backend_memory_format"):
            stack.enter_context(
                mock.patch.object(torch._C, name, _unguarded(getattr(torch._C, name)))
            )
        yield


def _program(
    reference: Reference, axes: Sequence[Axis], batched: bool, device: str
) -> ExportedProgram:
    item = reference.inputs.item
    shapes: list[dict[int, Any]] = [{} for _ in item]
    if batched:
        item = probes.together([item, item])  # An axis of length 1 would be taken as fixed.
        batch = Dim("batch", min=1, max=LARGEST_BATCH)
        shapes = [{0: batch} for _ in item]
    for index, axis in axes:
        shapes[index][axis] = Dim.AUTO
    return torch.export.export(
        reference.flat().to(device),
        tuple(tensor.to(device, copy=True) for tensor in item),
        dynamic_shapes={"tensors": tuple(shapes)},
        # What the module assumes about sizes is then checked when the package runs.
        prefer_deferred_runtime_asserts_over_guards=bool(axes),
    )


def _input_shapes(program: ExportedProgram) -> list[Any]:
    names = program.graph_signature.user_inputs
    return [node.meta["val"].shape for node in program.graph.nodes if node.name in names]


def _largest(length: Any) -> int:
    if isinstance(length, int):
        return length
    return int(length.node.shape_env.bound_sympy(length.node.expr).upper)


def _independent(shapes: Sequence[Any], axes: Sequence[Axis]) -> list[Axis]:
    """A package may read a length that two axes share from one, and trust the other to match."""
    lengths = [n.node.expr for shape in shapes for n in shape if isinstance(n, torch.SymInt)]

    def is_independent(length: int | torch.SymInt) -> bool:
        if not isinstance(length, torch.SymInt) or not length.node.expr.is_Symbol:
            return False
        return sum(length.node.expr in other.free_symbols for other in lengths) == 1

    return [(index, axis) for index, axis in axes if is_independent(shapes[index][axis])]


def _compile(reference: Reference, axes: Sequence[Axis], batched: bool, device: str) -> Candidate:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.pt2"
        try:
            with _whole_ranges():
                program = _program(reference, axes, batched, device)
                shapes = _input_shapes(program)
                aoti_compile_and_package(
                    program, package_path=str(path), inductor_configs=_options()
                )
        finally:
            reference.module.cpu()
        # The daemon's own loader.
        loader = torch._C._aoti.AOTIModelPackageLoader(str(path), "model", False, 1, -1)
        archive = path.read_bytes()

    def run(tensors: Sequence[Tensor]) -> object:
        with mock.patch.dict(os.environ, AOTI_RUNTIME_CHECK_INPUTS="1"):
            return tuple(output.cpu() for output in loader.run([t.to(device) for t in tensors]))

    largest = _largest(shapes[0][0])
    return Candidate(
        archive, run, _independent(shapes, axes), largest if largest < LARGEST_BATCH else None
    )


def ways(
    reference: Reference, axes: Sequence[Axis], device: str
) -> dict[str, Callable[[], Candidate]]:
    """From the most general package to the least."""
    if not shutil.which(compiler := config.cpp.cxx[-1]):
        raise SaccadeError(
            f"aot=True needs a C++ compiler, and there is no {compiler}; install it, name "
            "another in CXX, or export without it"
        )
    if device == "cuda" and not torch.cuda.is_available():
        raise SaccadeError(
            "a package for cuda needs a GPU and a PyTorch with CUDA; export it on the kind of "
            "machine that will serve it, or without aot=True"
        )
    build = functools.partial(_compile, reference, device=device)
    return from_general_to_fixed(reference, axes, "compiled", build)
