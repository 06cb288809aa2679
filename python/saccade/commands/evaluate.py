"""`python -m saccade evaluate`."""

import argparse
from pathlib import Path
from typing import cast

from saccade.commands.arguments import whole_number
from saccade.commands.daemon import define_model, define_parameters, given_parameters, read_token
from saccade.files import write_atomically

DEFAULT_KEYPOINTS = 1024
MAX_KEYPOINTS = 100_000
PLOT_ENDINGS = (".png", ".svg", ".pdf")
_PARAMETERS = ("max_side", "decode", "threshold", "nms_radius", "scales", "subpixel")


def _plot_path(text: str) -> Path:
    if Path(text).suffix.lower() not in PLOT_ENDINGS:
        raise argparse.ArgumentTypeError(f"{text!r} ends in none of {', '.join(PLOT_ENDINGS)}")
    return Path(text)


def _evaluate(arguments: argparse.Namespace) -> None:
    import cv2

    from saccade.client.client import Client
    from saccade.client.parameters import Parameters
    from saccade.evaluation.extractors import Served, classics
    from saccade.evaluation.plot import plot
    from saccade.evaluation.report import as_json, as_text
    from saccade.evaluation.run import evaluate
    from saccade.evaluation.sequences import find_sequences
    from saccade.features.daemons import describe
    from saccade.features.progress import printable

    sequences = find_sequences(arguments.folder)
    count, given = arguments.max_keypoints, given_parameters(arguments, _PARAMETERS)
    token = read_token(arguments.token_file)
    with Client(
        arguments.url, token=token, model=arguments.model, ca_file=arguments.ca_file
    ) as client:
        model = describe(client, arguments.model_version)
        served = Served(client, model, count, cast(Parameters, given))
        methods = evaluate(sequences, [served, *classics(count)])
    print(as_text(methods), end="\n\n", flush=True)
    if arguments.json:
        conditions: dict[str, object] = {
            "model": {key: model[key] for key in ("name", "version", "digest")},
            "parameters": given | {"max_keypoints": count},
            "opencv": cv2.__version__,
        }
        write_atomically(arguments.json, as_json(methods, conditions))
        print(printable(f"wrote {arguments.json}"))
    write_atomically(arguments.plot, plot(methods, arguments.plot.suffix.lower()[1:]))
    print(printable(f"wrote {arguments.plot}"))


def define_evaluate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        type=Path,
        metavar="FOLDER",
        help="a sequence, or a folder of them, in Oxford's layout or HPatches'",
    )
    parser.add_argument(
        "--plot",
        type=_plot_path,
        default=Path("evaluation.png"),
        metavar="FILE",
        help="a PNG, SVG or PDF to write (default: %(default)s)",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every pair's scores too")
    parser.add_argument(
        "--max-keypoints",
        type=whole_number(1, MAX_KEYPOINTS),
        default=DEFAULT_KEYPOINTS,
        metavar="N",
        help="for the model, SIFT and ORB alike (default: %(default)s)",
    )
    group = parser.add_argument_group("the daemon")
    group.add_argument("--url", help="(default: $SACCADE_URL, or else the daemon's default)")
    define_model(group)
    define_parameters(parser, _PARAMETERS)
    parser.set_defaults(run=_evaluate, extra="evaluate")
