"""`python -m saccade export`."""

import argparse

from saccade.commands.arguments import add_output
from saccade.exporting import Exported


def _export_superpoint(arguments: argparse.Namespace) -> None:
    from saccade.superpoint.exporter import export_superpoint

    description = export_superpoint(
        arguments.weights, arguments.output, arguments.device, arguments.aot
    )
    print(f"wrote {arguments.output}: {description}")


def _export_aliked(arguments: argparse.Namespace) -> None:
    from saccade.aliked.exporter import export_aliked

    description = export_aliked(arguments.weights, arguments.output, arguments.device)
    print(f"wrote {arguments.output}: {description}")


def _export_lightglue(arguments: argparse.Namespace) -> None:
    from saccade.lightglue.exporter import export_lightglue

    description = export_lightglue(
        arguments.weights, arguments.output, arguments.extractor, arguments.device
    )
    print(f"wrote {arguments.output}: {description}")


def _report(exported: Exported) -> None:
    description = exported.manifest["description"]
    print(f"wrote {exported.path}: {description}; largest difference {exported.difference:.1g}")
    for note in exported.notes:
        print(f"note: {note}")


def _export_timm(arguments: argparse.Namespace) -> None:
    from saccade.libraries.from_timm import export_timm

    _report(
        export_timm(
            arguments.name, arguments.output, arguments.head, arguments.device, arguments.aot
        )
    )


def _export_transformers(arguments: argparse.Namespace) -> None:
    from saccade.libraries.from_transformers import export_transformers

    _report(
        export_transformers(
            arguments.name, arguments.output, arguments.head, arguments.device, arguments.aot
        )
    )


def define_export(parser: argparse.ArgumentParser) -> None:
    models = parser.add_subparsers(metavar="MODEL", required=True)
    superpoint = models.add_parser("superpoint", help="SuperPoint, in either published layout")
    superpoint.add_argument(
        "--weights",
        metavar="SOURCE",
        help="a .pth or .safetensors file, a transformers folder, an http(s) URL or a Hugging Face "
        "name (default: download Pautrat and Sarlin's MIT-licensed checkpoint)",
    )
    superpoint.set_defaults(run=_export_superpoint, extra="export")
    aliked = models.add_parser("aliked", help="ALIKED, in any published variant")
    aliked.add_argument(
        "--weights",
        default="n16rot",
        metavar="SOURCE",
        help="t16, n16, n16rot or n32, which are downloaded, or a file or URL (default: n16rot)",
    )
    aliked.set_defaults(run=_export_aliked, extra="export")
    lightglue = models.add_parser("lightglue", help="LightGlue, a matcher")
    lightglue.add_argument(
        "--weights",
        required=True,
        metavar="SOURCE",
        help="a state dict, as a file or an http(s) URL",
    )
    lightglue.add_argument(
        "--extractor",
        metavar="NAME",
        help="the features that it was trained for (default: from a published file's name)",
    )
    lightglue.set_defaults(run=_export_lightglue, extra="export")
    for library, run, example, heads in (
        ("timm", _export_timm, "resnet18.a1_in1k", ()),
        ("transformers", _export_transformers, "facebook/dinov2-small", ("boxes", "mask")),
    ):
        model = models.add_parser(library, help=f"a pretrained image model of {library}")
        model.add_argument("name", metavar="NAME", help=f"such as {example}, or a folder")
        model.add_argument(
            "--head",
            choices=("classes", "embedding", *heads, "raw"),
            help="what the daemon returns (default: what the model was trained for)",
        )
        model.set_defaults(run=run, extra=library)
    for model in models.choices.values():
        has_one_format = model in (aliked, lightglue)
        others = "" if has_one_format else ", or .pt for TorchScript"
        add_output(model, f"the file to write: .pt2 for torch.export's format{others}")
        model.add_argument(
            "--device",
            choices=("auto", "cpu", "cuda"),
            default="auto",
            help="where the daemon runs it; --aot compiles for the CPU unless this is cuda",
        )
        if has_one_format:
            continue
        model.add_argument(
            "--aot", action="store_true", help="compile the .pt2 file into an AOTInductor package"
        )
