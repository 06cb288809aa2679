"""`python -m saccade pairs`, `match` and `colmap`."""

import argparse
import contextlib
import functools
from pathlib import Path
from typing import TYPE_CHECKING

from saccade.commands.arguments import EXIT_INCOMPLETE, add_output, real, whole_number
from saccade.commands.daemon import define_access, given_parameters, read_token
from saccade.commands.features import define_shard, followed, output_of
from saccade.errors import SaccadeError
from saccade.features import stopping

if TYPE_CHECKING:
    from saccade.features.matchers import InDaemon, Matcher

MOST_NEIGHBOURS = 1000
DEFAULT_RATIO = 0.9


def _in_daemon(arguments: argparse.Namespace, stack: contextlib.ExitStack) -> "InDaemon":
    from saccade.client.client import Client
    from saccade.features.matchers import InDaemon

    token = read_token(arguments.token_file)
    client = Client(arguments.url, token=token, model=arguments.model, ca_file=arguments.ca_file)
    parameters = given_parameters(arguments, ("ratio", "max_distance", "matcher"))
    if not arguments.matcher:  # Spelt out, so that a matches file records it.
        parameters.setdefault("ratio", DEFAULT_RATIO)
    return InDaemon(stack.enter_context(client), parameters)


@stopping.deferred()
def _pairs(arguments: argparse.Namespace) -> None:
    from saccade.features.pairs import write_pairs
    from saccade.features.progress import counted, printable

    paths = followed(arguments.features), followed(arguments.output)
    count = write_pairs(*paths, arguments.sequential, arguments.nearest)
    print(printable(f"wrote {arguments.output}: {counted(count, 'pair')}"))


@stopping.deferred()
def _match(arguments: argparse.Namespace) -> int:
    from saccade.features.match import match
    from saccade.features.progress import counted, printable

    output = output_of(arguments, "matches")
    with contextlib.ExitStack() as stack:
        daemon = _in_daemon(arguments, stack)
        paths = followed(arguments.features), followed(output), arguments.pairs
        done = match(*paths, daemon, arguments.shard)
    print(printable(f"{output} holds {counted(done.pairs, 'pair')}, {done.new:,} from this run"))
    return EXIT_INCOMPLETE if done.left_out else 0


def _choose_matcher(arguments: argparse.Namespace, stack: contextlib.ExitStack) -> "Matcher":
    from saccade.features.hdf5 import FeatureFile
    from saccade.features.matchers import from_file, in_numpy

    if arguments.matches:
        if given_parameters(arguments, ("url", "ratio", "max_distance", "matcher")):
            raise SaccadeError(
                "--matches are matched already; leave out --url, --ratio, --max-distance and "
                "--matcher"
            )
        file = FeatureFile.finished(followed(arguments.matches))
        return functools.partial(from_file, stack.enter_context(contextlib.closing(file)))
    if arguments.url:
        return _in_daemon(arguments, stack)
    if given_parameters(arguments, ("ratio", "matcher")):
        raise SaccadeError("--ratio and --matcher need a daemon; name one with --url")
    return functools.partial(in_numpy, arguments.max_distance)


@stopping.deferred()
def _colmap(arguments: argparse.Namespace) -> int:
    from saccade.features.cameras import Cameras
    from saccade.features.colmap import write_database
    from saccade.features.progress import counted, printable

    cameras = Cameras(
        arguments.camera_mode, arguments.camera_model, arguments.camera_params, arguments.images
    )
    with contextlib.ExitStack() as stack:
        paths = followed(arguments.features), followed(arguments.output), arguments.pairs
        done = write_database(*paths, cameras, _choose_matcher(arguments, stack))
    print(
        printable(f"wrote {arguments.output}: {counted(done.images, 'image')},"),
        f"{counted(done.pairs, 'pair')}, {done.matches:,} matches",
    )
    return EXIT_INCOMPLETE if done.left_out else 0


def _define_matching(parser: argparse.ArgumentParser, without_url: str) -> None:
    parser.add_argument("features", type=Path, metavar="FEATURES", help="what extract wrote")
    parser.add_argument(
        "--pairs", type=Path, metavar="FILE", help="two names on each line (default: all pairs)"
    )
    parser.add_argument(
        "--max-distance",
        type=real(2),
        metavar="X",
        help="drop a match whose unit descriptors are farther apart, such as 0.7",
    )
    group = parser.add_argument_group("the daemon")
    group.add_argument("--url", help=f"where to match (default: {without_url})")
    define_access(group)
    group.add_argument(
        "--model", metavar="NAME", help="the extractor (default: the one with the file's digest)"
    )
    group.add_argument(
        "--ratio",
        type=real(1),
        metavar="X",
        help=f"how much nearer than the second nearest a match must be (default: {DEFAULT_RATIO})",
    )
    group.add_argument("--matcher", metavar="NAME", help="a served matcher, such as lightglue")


def define_pairs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("features", type=Path, metavar="FEATURES", help="what extract wrote")
    add_output(parser, "the list to write, which must be new")
    group = parser.add_argument_group("which pairs: either, both, or with neither all")
    for flag, meaning in (
        ("--sequential", "each image with the next N, in the order of their names"),
        ("--nearest", "each image with the N whose embeddings in FEATURES are nearest"),
    ):
        kind = whole_number(1, MOST_NEIGHBOURS)
        group.add_argument(flag, type=kind, default=0, metavar="N", help=meaning)
    parser.set_defaults(run=_pairs, extra="extract")


def define_match(parser: argparse.ArgumentParser) -> None:
    _define_matching(parser, "$SACCADE_URL, or else the daemon's default")
    add_output(
        parser,
        "the file to write or carry on with (default: matches.h5, or matches-I-of-N.h5)",
        required=False,
    )
    define_shard(parser)
    parser.set_defaults(run=_match, extra="extract")


def define_colmap(parser: argparse.ArgumentParser) -> None:
    _define_matching(parser, "here, with no ratio test")
    add_output(parser, "the database to write, which must be new")
    parser.add_argument("--matches", type=Path, metavar="FILE", help="take what match wrote")
    parser.add_argument(
        "--camera-mode",
        choices=("per-image", "per-folder", "per-size", "single"),
        default="per-image",
        help="which images share a camera (default: %(default)s)",
    )
    parser.add_argument(
        "--camera-model",
        default="SIMPLE_RADIAL",
        metavar="NAME",
        help="one of COLMAP's (default: %(default)s)",
    )
    prior = parser.add_mutually_exclusive_group()
    prior.add_argument(
        "--camera-params", metavar="A,B,...", help="known intrinsics, in the model's order"
    )
    prior.add_argument(
        "--images", type=Path, metavar="FOLDER", help="have COLMAP read focal lengths from them"
    )
    parser.set_defaults(run=_colmap, extra="colmap")
