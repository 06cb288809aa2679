"""`python -m saccade extract` and `merge`."""

import argparse
import contextlib
import os
import re
from pathlib import Path

from saccade.commands.arguments import EXIT_INCOMPLETE, add_output, whole_number
from saccade.commands.daemon import (
    PARAMETERS,
    define_model,
    define_parameters,
    given_parameters,
    read_token,
)
from saccade.errors import SaccadeError
from saccade.features import stopping
from saccade.features.records import Shard

DEFAULT_CONCURRENCY = 32
MAX_CONCURRENCY = 1024


def _shard(text: str) -> Shard:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if match and int(match[1]) == int(match[2]) > 0:
        raise argparse.ArgumentTypeError(
            f"shards are counted from 0 to N-1, so there is no {text}; "
            f"if you began at 1, run 0/{match[2]} in its place"
        )
    if not match or int(match[1]) >= int(match[2]):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not I/N with I from 0 to N-1, as in 0/8 and 7/8"
        )
    return Shard(int(match[1]), int(match[2]))


def followed(path: Path) -> Path:
    """Replacing a link would leave the file that it names behind, on the disk meant for it."""
    return Path(os.path.realpath(path)) if os.path.islink(path) else path


def output_of(arguments: argparse.Namespace, stem: str) -> Path:
    shard = arguments.shard
    ending = f"-{shard.number}-of-{shard.total}" if shard else ""
    return arguments.output or Path(f"{stem}{ending}.h5")


def _is_video(arguments: argparse.Namespace) -> bool:
    """With --every, a GIF's frames or a TIFF's pages are a video too."""
    from saccade.features.selection import EXTENSIONS

    is_image = arguments.folder.suffix.lower() in EXTENSIONS and not arguments.every
    if is_image or not os.path.isfile(arguments.folder):
        if arguments.every:
            raise SaccadeError(
                "--every is for a video; name one, or choose images with --image-list"
            )
        return False
    if arguments.image_list or arguments.shard or arguments.update or len(arguments.url or []) > 1:
        raise SaccadeError(
            "a video goes whole to one daemon; leave out --image-list, --shard, --update and any "
            "second --url"
        )
    return True


@stopping.deferred()
def _extract(arguments: argparse.Namespace) -> int:
    from saccade.client.client import Client
    from saccade.features.daemons import Daemons
    from saccade.features.extract import extract
    from saccade.features.progress import counted, printable
    from saccade.features.selection import Selection
    from saccade.features.video import extract_video

    shard = arguments.shard
    output = output_of(arguments, "features")
    parameters = given_parameters(arguments, [*PARAMETERS, "orient"])
    token = read_token(arguments.token_file)
    with contextlib.ExitStack() as stack:
        clients = [
            stack.enter_context(
                Client(url, token=token, model=arguments.model, ca_file=arguments.ca_file)
            )
            for url in arguments.url or [None]
        ]
        if _is_video(arguments):
            done = extract_video(
                arguments.folder,
                followed(output),
                clients[0],
                arguments.model_version,
                parameters,
                arguments.dtype,
                arguments.every or 1,
            )
        else:
            done = extract(
                Selection(arguments.folder, arguments.image_list, shard),
                followed(output),
                Daemons(clients, arguments.model_version, arguments.concurrency),
                parameters,
                arguments.dtype,
                arguments.update,
            )
    print(printable(f"{output} holds {counted(done.images, 'image')}, {done.new:,} from this run"))
    return EXIT_INCOMPLETE if done.left_out else 0


@stopping.deferred()
def _merge(arguments: argparse.Namespace) -> None:
    from saccade.features.merge import merge
    from saccade.features.progress import counted, printable

    # A pattern such as features-* also catches the journals.
    paths = (followed(Path(name.removesuffix(".journal"))) for name in arguments.files)
    count, noun = merge(list(dict.fromkeys(paths)), followed(arguments.output), arguments.partial)
    print(printable(f"wrote {arguments.output}: {counted(count, noun)}"))


def _define_daemons(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the daemon")
    group.add_argument(
        "--url",
        action="append",
        help="repeat it to use several (default: $SACCADE_URL, or else the daemon's default)",
    )
    define_model(group)
    group.add_argument(
        "--concurrency",
        type=whole_number(1, MAX_CONCURRENCY),
        default=DEFAULT_CONCURRENCY,
        metavar="N",
        help="images under way at each daemon (default: %(default)s)",
    )
    define_parameters(parser, PARAMETERS)


def define_shard(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shard", type=_shard, metavar="I/N", help="take one of N parts, counted from 0"
    )


def define_extract(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        type=Path,
        metavar="FOLDER",
        help="searched with its subfolders; or one image, or a video",
    )
    parser.add_argument(
        "--every",
        type=whole_number(1, 1_000_000),
        metavar="N",
        help="take every Nth frame of a video",
    )
    add_output(
        parser,
        "the file to write or carry on with (default: features.h5, or features-I-of-N.h5)",
        required=False,
    )
    parser.add_argument(
        "--image-list",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="take only the images that it names, one on each line; repeatable",
    )
    define_shard(parser)
    parser.add_argument(
        "--orient",
        choices=("exif", "stored"),
        help="whether the model sees a photograph upright (default: exif, or as the file began)",
    )
    parser.add_argument(
        "--dtype",
        choices=("float16", "float32"),
        default="float16",
        help="how numbers are stored; keypoints are never rounded (default: %(default)s)",
    )
    parser.add_argument(
        "--update", action="store_true", help="extract again the files that have changed"
    )
    _define_daemons(parser)
    parser.set_defaults(run=_extract, extra="extract")


def define_merge(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="what extract or match wrote")
    add_output(parser, "the file to write, which must be new")
    parser.add_argument(
        "--partial", action="store_true", help="allow shards that are missing or unfinished"
    )
    parser.set_defaults(run=_merge, extra="extract")
