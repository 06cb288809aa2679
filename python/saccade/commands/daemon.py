"""The arguments of the commands that send images to a daemon."""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from saccade.client.tokens import first_token
from saccade.commands.arguments import real, whole_number
from saccade.features.records import as_flag


def _count_or(word: str) -> Callable[[str], int | str]:
    return lambda text: word if text == word else whole_number(1)(text)


def _truth(text: str) -> bool:
    if text not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"{text!r} is neither true nor false")
    return text == "true"


def _decoding(text: str) -> str:
    if text not in ("full", "reduced"):
        raise argparse.ArgumentTypeError(f"{text!r} is neither full nor reduced")
    return text


PARAMETERS = {
    "max_side": (_count_or("none"), "N", "scale a longer image down first; or none"),
    "decode": (_decoding, "full|reduced", "decode a large JPEG at a fraction of its size"),
    "max_keypoints": (_count_or("all"), "N", "the most keypoints of an image; or all"),
    "threshold": (real(1), "X", "the score that a keypoint must exceed"),
    "nms_radius": (whole_number(0), "N", "the radius within which a keypoint suppresses others"),
    "scales": (whole_number(1), "N", "find keypoints at this many sizes of each image"),
    "subpixel": (_truth, "true|false", "give positions between pixels"),
    "normalize": (_truth, "true|false", "scale an embedding to length 1"),
}


def read_token(path: Path | None) -> str | None:
    return None if path is None else first_token(path)


def define_access(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--token-file", type=Path, metavar="FILE", help="holds a token (default: $SACCADE_TOKEN)"
    )
    group.add_argument(
        "--ca-file", metavar="FILE", help="certificates to trust (default: $SACCADE_CA_FILE)"
    )


def define_model(group: argparse._ArgumentGroup) -> None:
    define_access(group)
    group.add_argument("--model", metavar="NAME", help="which model (default: the only one)")
    group.add_argument(
        "--model-version", type=whole_number(0), metavar="N", help="(default: the highest)"
    )


def define_parameters(parser: argparse.ArgumentParser, keys: Iterable[str]) -> None:
    group = parser.add_argument_group("parameters, whose defaults are the model's")
    for key in keys:
        kind, metavar, meaning = PARAMETERS[key]
        group.add_argument(as_flag(key), type=kind, metavar=metavar, help=meaning)


def given_parameters(arguments: argparse.Namespace, keys: Iterable[str]) -> dict[str, Any]:
    return {key: value for key in keys if (value := vars(arguments)[key]) is not None}
