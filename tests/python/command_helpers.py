"""Running the command line, and checking what it wrote or how it failed."""

import json
import os
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path

import torch
from torch.jit._serialization import load  # PyTorch 2.16 has no torch.jit.load.

import saccade
from saccade.__main__ import main
from support.published_layouts import reference_forward

REPOSITORY = Path(__file__).resolve().parents[2]


def run_python(*arguments, **variables):
    """A fresh interpreter that imports the same package as the tests."""
    environment = os.environ | {"PYTHONPATH": str(Path(saccade.__file__).parents[1])} | variables
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def export(source, output):
    weights = [] if source is None else ["--weights", str(source)]
    return main(["export", "superpoint", *weights, "-o", str(output)])


def one_sentence(text):
    """`text`, once it is known to be a single line with a cause and a remedy."""
    assert text.startswith("saccade: ") and text.count("\n") == 1 and "; " in text, text
    return text


def refusal(source, folder, capsys):
    """Why exporting `source` fails, once it is known to have written nothing."""
    assert export(source, folder / "refused.pt") == 1
    assert not (folder / "refused.pt").exists()
    return one_sentence(capsys.readouterr().err)


def load_model(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch's deprecations, and its own internals
        return torch.export.load(path).module() if Path(path).suffix == ".pt2" else load(path)


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def manifest(path):
    return json.loads(members(path)["extra/saccade.json"])


def assert_computes(path, layout, tensors, shapes=((1, 1, 24, 32),)):
    model = load_model(path)
    for shape in shapes:
        image = torch.rand(shape, generator=torch.Generator().manual_seed(1))
        expected = reference_forward(layout, tensors, image)
        found = model(image)
        assert list(found) == ["logits", "descriptors"]
        for name, wanted in expected.items():
            tolerance = 1e-5 * float(wanted.abs().max())
            torch.testing.assert_close(found[name], wanted, rtol=0, atol=tolerance)
