"""Runs the manual's examples: each page's sh and python blocks, in order, in a new folder."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from support import manual
from support.daemon import PATIENCE_S, REPOSITORY, Daemon, environment
from support.pictures import scene

pytestmark = [pytest.mark.cpu_only, pytest.mark.unsanitized]

PAGES = ["access", "api", "arrays", "export", "features", "heads", "images", "lifecycle", "models"]
PAGES += ["monitoring", "operations", "protocols", "python", "quickstart", "shortcuts", "streams"]
PAGES += ["triton", "tuning"]
# A GPU's machine may lack these.
NEEDS = {"features": "h5py", "python": "urllib3", "quickstart": "urllib3"}
PYTHON = f'python() {{ PYTHONPATH="{REPOSITORY}/python" "{sys.executable}" "$@"; }}'


class Reader:
    """Does what a page says. A line that starts the daemon replaces the one at localhost:8000."""

    def __init__(self, folder, daemon, stack):
        self.folder, self.daemon, self.stack, self.names = folder, daemon, stack, {}

    def addressed(self, text):
        return text.replace("localhost:8000", "{}:{}".format(*self.daemon.address))

    def python(self, block):
        # From a file, since torch.jit.script reads the source.
        path = self.folder / f"block{len(list(self.folder.glob('block*')))}.py"
        path.write_text(self.addressed(block))
        self.names = runpy.run_path(str(path), self.names, "manual")

    def sh(self, block):
        for line in re.split(r"\n(?=\S)", block.replace("\\\n", "").strip()):
            if line.startswith("build/saccade serve"):
                self.daemon = self.stack.enter_context(
                    Daemon(*shlex.split(line, comments=True)[2:])
                )
                continue
            command = self.addressed(line).replace("build/saccade", str(Daemon.binary))
            script = f'curl() {{ command curl --fail-with-body "$@"; }}; {PYTHON}; {command}'
            result = subprocess.run(
                ["bash", "-o", "pipefail", "-c", script],
                env=environment(SACCADE_URL=self.daemon.url),
                capture_output=True,
                timeout=PATIENCE_S,
            )
            assert result.returncode == 0 and b'"error"' not in result.stdout, (line, result)


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, builtin, tmp_path, monkeypatch):
    if page in NEEDS:
        pytest.importorskip(NEEDS[page])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SACCADE_BINARY", str(Daemon.binary))
    scene(160, 120).save("photo.jpg")
    (tmp_path / "photos").mkdir()
    for name in ("a", "b"):
        shutil.copy("photo.jpg", f"photos/{name}.jpg")
    text = (REPOSITORY / "docs" / f"{page}.md").read_text()
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert blocks
    with ExitStack() as stack:
        reader = Reader(tmp_path, builtin, stack)
        for language, block in blocks:
            getattr(reader, language)(block)


def test_the_generated_tables_are_current(builtin):
    for page, text in manual.with_tables(builtin).items():
        assert page.read_text() == text, f"{page.name} is out of date; run make docs"


def test_every_link_leads_somewhere():
    for page in manual.pages():
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            text = (page.parent / file if file else page).read_text(errors="replace")
            titles = re.findall(r"^#+ (.*)", text, re.MULTILINE)
            anchors = {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}
            assert not anchor or anchor in anchors, (page.name, file, anchor)
