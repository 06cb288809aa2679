"""The command line. Commands import PyTorch only when they run, so that `--help` needs none."""

import argparse
import signal
import sys
from typing import NoReturn

from saccade.commands.arguments import EXIT_FAILURE, EXIT_SIGNALLED, EXIT_USAGE
from saccade.commands.evaluate import define_evaluate
from saccade.commands.export import define_export
from saccade.commands.features import define_extract, define_merge
from saccade.commands.matches import define_colmap, define_match, define_pairs
from saccade.commands.train import define_train
from saccade.errors import SaccadeError
from saccade.features.stopping import Stopped


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(EXIT_USAGE, f"saccade: {message}; see {self.prog} --help\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="python -m saccade",
        description="Make model files for saccade to serve, and store or score its answers.",
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, define, meaning in (
        ("export", define_export, "turn published weights into a model file"),
        ("train", define_train, "train the built-in model, superpoint-slim"),
        ("extract", define_extract, "write the features of a folder of images, as hloc does"),
        ("pairs", define_pairs, "choose which of a feature file's images to match"),
        ("match", define_match, "write the matches of a feature file's images, as hloc does"),
        ("merge", define_merge, "join files of features or matches, such as one job's shards"),
        ("colmap", define_colmap, "match a feature file's images into a COLMAP database"),
        ("evaluate", define_evaluate, "score a served keypoint model beside SIFT and ORB"),
    ):
        define(commands.add_parser(name, help=meaning))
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
        return arguments.run(arguments) or 0
    except SaccadeError as error:
        return _fail(str(error))
    except ModuleNotFoundError as error:
        return _fail(
            f"this command needs the Python module {error.name}; "
            f"install saccade-vision with its [{arguments.extra}] extra"
        )
    except KeyboardInterrupt as stop:
        number = stop.number if isinstance(stop, Stopped) else signal.SIGINT
        return _fail("interrupted; repeat the command to carry on", EXIT_SIGNALLED + number)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
