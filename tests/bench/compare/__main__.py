"""Times saccade and its peers, in turns, on the same cores.

A wrong answer ends the run with an error. A missed target is only reported. Each row is saved
when it ends, and the table and the plot are made from every row that has been saved.
"""

import argparse
import contextlib
import shlex
import signal
import sys
import time
import warnings
from importlib.metadata import version
from pathlib import Path

import torch

from bench import machine
from bench.compare import plot, processes, report, servers, zoo
from bench.compare.results import Row
from bench.compare.rows import ROWS, Stage
from bench.compare.workloads import Workloads
from support import manual
from support.daemon import BUILD, REPOSITORY

FOLDER = BUILD / "bench"
PAGE = REPOSITORY / "docs" / "performance.md"
DISTURBING_SHARE = 0.05
PACKAGES = {
    "PyTorch": "torch",
    "ONNX Runtime": "onnxruntime",
    "OpenVINO": "openvino",
    "FastAPI": "fastapi",
    "LitServe": "litserve",
    "TorchServe": "torchserve",
}


def conditions(flags):
    found = {"machine": machine.processor().removeprefix("processor: ")}
    found |= {name: f"{name} {version(package)}" for name, package in PACKAGES.items()}
    if servers.Triton.home():
        found["Triton"] = f"Triton from PyTriton {version('nvidia-pytriton')}"
    else:
        found["Triton"] = "no Triton, since nvidia-pytriton is installed only on x86-64"
    return found | ({"flags": f"saccade with `{flags}`"} if flags else {})


def measure(name, workloads, options):
    row, began = Row(name, conditions(options.daemon)), time.monotonic()
    others_s = processes.others_s()
    with contextlib.ExitStack() as stack:
        flags = shlex.split(options.daemon)
        stage = Stage(row, workloads, stack, flags, options.rounds, options.formats)
        ROWS[name](stage)
        stage.note_servers()
    row.save(FOLDER)
    elapsed_s = time.monotonic() - began
    print(f"\n== {name}, in {elapsed_s:.0f} s", *report.details(row), sep="\n")
    share = (processes.others_s() - others_s) / elapsed_s / machine.THREADS
    if name in zoo.MODELS and share > DISTURBING_SHARE:  # Other rows' servers have workers.
        print(f"  Other programs used {share:.0%} of the cores, so these figures are in doubt.")


def write_docs(sections, picture):
    page = PAGE.read_text()
    for name, text in sections.items():
        page = manual.with_section(page, name, text)
    PAGE.write_text(page)
    PAGE.with_suffix(".svg").write_text(picture)


def summarise(names, into_docs):
    rows = [Row.load(path) for name in names if (path := FOLDER / f"{name}.json").exists()]
    others = [row for row in rows if row.name not in zoo.MODELS]
    lines = {
        "conditions": report.conditions(rows),
        "models": report.zoo_markdown([row for row in rows if row.name in zoo.MODELS]),
        "results": report.markdown(others),
        "stages": report.stages_markdown(others),
    }
    sections = {name: "\n".join(each) for name, each in lines.items()}
    print("", *filter(None, sections.values()), f"The figures are in {FOLDER}", sep="\n\n")
    if into_docs:
        write_docs(sections, plot.draw(rows))


def parse_arguments():
    parser = argparse.ArgumentParser(prog="make bench FLAGS=...", description=__doc__)
    add = parser.add_argument
    rows = f"{', '.join(ROWS)}; zoo stands for the first {len(zoo.MODELS)}"
    add("--only", nargs="+", choices=[*ROWS, "zoo"], default=ROWS, metavar="ROW", help=rows)
    add(
        "--formats",
        nargs="+",
        choices=zoo.FORMATS,
        default=zoo.FORMATS,
        help="for the zoo's rows",
    )
    add("--rounds", type=int, help="turns for each contender; 3 to 7 by default")
    add("--daemon", default="", help="saccade's flags: --daemon='--kernels avx2'")
    add("--saved", action="store_true", help="measure nothing, and report the saved rows")
    add("--write-docs", action="store_true", help="put the tables and the plot in docs/")
    add("--save-models", type=Path, metavar="FOLDER", help="only write the models and inputs")
    options = parser.parse_args()
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    options.only = [
        row for each in options.only for row in (zoo.MODELS if each == "zoo" else [each])
    ]
    return options


def main():
    options = parse_arguments()
    warnings.simplefilter("ignore")  # Of TorchScript's deprecation, and from tracing.
    for number in (signal.SIGTERM, signal.SIGHUP):  # The servers must not outlive us.
        signal.signal(number, lambda *_: sys.exit(1))
    torch.set_num_threads(machine.THREADS)
    if options.save_models:
        Workloads(options.save_models).save_all()
        zoo.export_missing(zoo.MODELS)
        print(f"The zoo's models are in {zoo.FOLDER}")
        return
    workloads = Workloads(FOLDER / "models")
    if not options.saved:
        zoo.export_missing(name for name in options.only if name in zoo.MODELS)
        for name in options.only:
            measure(name, workloads, options)
    summarise(ROWS if options.write_docs else options.only, options.write_docs)


if __name__ == "__main__":
    main()
