"""The command line. Commands import PyTorch only when they run, so that `--help` needs none."""

import argparse
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from saccade.errors import SaccadeError
from saccade.exporting import Exported
from saccade.training.settings import Settings

EXIT_FAILURE = 1
EXIT_USAGE = 2
EXIT_INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(EXIT_USAGE, f"saccade: {message}; see {self.prog} --help\n")


def _whole_number(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) < 2**31:
            raise argparse.ArgumentTypeError(
                f"{text!r} is not a whole number from {least} to {2**31 - 1}"
            )
        return int(text)

    return parse


def _export_superpoint(arguments: argparse.Namespace) -> None:
    from saccade.superpoint.exporter import export_superpoint

    description = export_superpoint(arguments.weights, arguments.output, arguments.device)
    print(f"wrote {arguments.output}: {description}")


def _report(exported: Exported) -> None:
    description = exported.manifest["description"]
    print(f"wrote {exported.path}: {description}; largest difference {exported.difference:.1g}")
    for note in exported.notes:
        print(f"note: {note}")


def _export_timm(arguments: argparse.Namespace) -> None:
    from saccade.libraries.from_timm import export_timm

    _report(export_timm(arguments.name, arguments.output, arguments.head, arguments.device))


def _export_transformers(arguments: argparse.Namespace) -> None:
    from saccade.libraries.from_transformers import export_transformers

    _report(export_transformers(arguments.name, arguments.output, arguments.head, arguments.device))


def _train(arguments: argparse.Namespace) -> None:
    import torch

    from saccade.training.photos import folder_photos, packaged_photos
    from saccade.training.run import train

    torch.set_num_threads(arguments.threads)
    train(
        Settings(arguments.seed, arguments.steps, arguments.scenes, arguments.bfloat16),
        folder_photos(arguments.photos) if arguments.photos else packaged_photos(),
        arguments.work,
        arguments.output,
        arguments.checkpoint_every,
        report=functools.partial(print, flush=True),
    )
    print(f"wrote {arguments.output}")


def _add_output(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help=meaning)


def _define_export(parser: argparse.ArgumentParser) -> None:
    models = parser.add_subparsers(metavar="MODEL", required=True)
    superpoint = models.add_parser("superpoint", help="SuperPoint, in either published layout")
    superpoint.add_argument(
        "--weights",
        metavar="SOURCE",
        help="a .pth or .safetensors file, a transformers folder, an http(s) URL or a Hugging Face "
        "name (default: download Pautrat and Sarlin's MIT-licensed checkpoint)",
    )
    superpoint.set_defaults(run=_export_superpoint, extra="export")
    for library, run, example, heads in (
        ("timm", _export_timm, "resnet18.a1_in1k", ()),
        ("transformers", _export_transformers, "facebook/dinov2-small", ("boxes", "mask")),
    ):
        model = models.add_parser(library, help=f"a pretrained image model of {library}")
        model.add_argument("name", metavar="NAME", help=f"such as {example}, or a folder")
        model.add_argument(
            "--head",
            choices=("classes", "embedding", *heads),
            help="what the daemon returns (default: what the model was trained for)",
        )
        model.set_defaults(run=run, extra=library)
    for model in models.choices.values():
        _add_output(model, "the file to write: TorchScript (.pt) or an AOTInductor package (.pt2)")
        model.add_argument(
            "--device",
            choices=("auto", "cpu", "cuda"),
            default="auto",
            help="where the daemon runs it; a .pt2 is compiled for the CPU unless this is cuda",
        )


def _define_train(parser: argparse.ArgumentParser) -> None:
    _add_output(parser, "the model file to write")
    parser.add_argument(
        "--work",
        type=Path,
        required=True,
        metavar="FOLDER",
        help="where scenes and checkpoints are kept; repeat the command to resume",
    )
    parser.add_argument(
        "--photos",
        type=Path,
        metavar="FOLDER",
        help="JPEG and PNG files to use in place of the built-in model's photographs",
    )
    for flag, least, default, meaning in (
        ("--seed", 0, Settings.seed, "decides every random choice"),
        ("--steps", 1, Settings.steps, "batches to learn from"),
        ("--scenes", 1, Settings.scenes, "scenes to cut views from"),
        ("--checkpoint-every", 1, 1000, "steps between checkpoints"),
        ("--threads", 1, 1, "threads for PyTorch"),
    ):
        parser.add_argument(
            flag,
            type=_whole_number(least),
            default=default,
            metavar="N",
            help=f"{meaning} (default: {default})",
        )
    parser.add_argument(
        "--bfloat16", action="store_true", help="convolve in bfloat16: faster on CPUs that have it"
    )
    parser.set_defaults(run=_train, extra="train")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="python -m saccade", description="Make model files for saccade to serve.")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    _define_export(commands.add_parser("export", help="turn published weights into a model file"))
    _define_train(commands.add_parser("train", help="train the built-in model, superpoint-slim"))
    return parser


def _fail(sentence: str, status: int = EXIT_FAILURE) -> int:
    print("saccade:", *sentence.split(), file=sys.stderr)
    return status


def main(argv: list[str]) -> int:
    """Run the command in `argv`, which omits the program's name, and return its exit status."""
    try:
        arguments = _parser().parse_args(argv)
    except SystemExit as stop:
        return EXIT_USAGE if stop.code else 0
    try:
        arguments.run(arguments)
    except SaccadeError as error:
        return _fail(str(error))
    except ModuleNotFoundError as error:
        return _fail(
            f"this command needs the Python module {error.name}; "
            f"install saccade-vision with its [{arguments.extra}] extra"
        )
    except KeyboardInterrupt:
        return _fail("interrupted; repeat the command to carry on", EXIT_INTERRUPTED)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
