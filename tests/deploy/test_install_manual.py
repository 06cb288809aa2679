"""The installed man page under man and groff, and completion in a bash on a terminal."""

import os
import pty
import re
import select
import subprocess

import pytest

from support.daemon import BINARY, PATIENCE_S
from support.namespaces import run
from support.packages import install

# Control-T prints the line as completion left it, and empties it.
SET_UP = r"""
PS1=
bind -x '"\C-t": printf "<<%s>>\n" "$READLINE_LINE"; READLINE_LINE='
bind '"\C-g": insert-completions'
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(tmp_path_factory.mktemp("prefix"), "none")


@pytest.fixture(scope="module")
def helped():
    """The commands, and each setting's default and help, as --help has them."""
    text = run(BINARY, "--help").stdout
    rows = re.findall(r"^  (--[a-z0-9-]+).*?(?:\(default (.*)\))?\n +(.*)", text, re.M)
    commands = re.findall(r"^.{6} saccade (\w+)", text, re.M)
    assert len(rows) > 30 and {"serve", "check", "doctor"} <= set(commands)
    return commands, rows


def test_man_finds_a_page_with_every_command_and_setting(prefix, helped):
    variables = {"PATH": f"{prefix}/bin:/usr/bin", "MANWIDTH": "300", "LC_ALL": "C.UTF-8"}
    result = run("man", "--warnings=w", "saccade", env=variables)
    assert result.stderr == ""
    page = " ".join(result.stdout.split())
    commands, rows = helped
    for command in commands:
        assert f"saccade {command} " in page
    for flag, default, help_ in rows:
        variable = "SACCADE" + flag[1:].upper().replace("-", "_")
        ending = re.escape(f"; default {default}") if default else ""
        assert re.search(
            rf"{flag}( \w+)? {re.escape(help_)} {variable}(; \S+ to \S+)?{ending} ", page
        )
    assert "SACCADE_PINNED_MEMORY; 1M to 16G; default 256M" in page


def test_groff_has_no_warning_and_whatis_can_read_it(prefix):
    page = prefix / "share/man/man1/saccade.1"
    assert run("groff", "-man", "-ww", "-z", "-Tutf8", page).stderr == ""
    assert "saccade - serve small vision models" in run("lexgrog", page).stdout


@pytest.fixture(scope="module", params=["alone", "loaded by bash-completion"])
def typed(request, prefix, tmp_path_factory):
    """A function from keys to the line that they leave."""
    folder = tmp_path_factory.mktemp("work")
    (folder / "models").mkdir()
    for name in "my net.pt", "net.pt2", "notes.txt":
        (folder / name).touch()
    script = prefix / "share/bash-completion/completions/saccade"
    if request.param != "alone":
        script = "/usr/share/bash-completion/bash_completion"
    start = tmp_path_factory.mktemp("home") / "rc"
    start.write_text(f". {script}\n{SET_UP}echo '<<ready>>'\n")
    variables = {"PATH": "/usr/bin", "TERM": "dumb", "XDG_DATA_DIRS": f"{prefix}/share"}
    ours, theirs = pty.openpty()

    def line():
        printed = b""
        while not (found := re.search(rb"<<(.*)>>\r*\n", printed)):
            assert select.select([ours], [], [], PATIENCE_S)[0], printed
            printed += os.read(ours, 65536)
        return found[1].decode()

    def type_(keys):
        os.write(ours, f"{keys}\x14".encode())
        return line()

    command = ["setsid", "--ctty", "bash", "--noprofile", "--rcfile", start, "-i"]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with subprocess.Popen(command, cwd=folder, env=variables, **streams) as shell:
        try:
            os.close(theirs)
            assert line() == "ready"
            yield type_
        finally:
            shell.kill()
            os.close(ours)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("se", "serve "),
        ("--v", "--version "),
        ("serve --max-bo", "serve --max-body "),
        ("doctor --js", "doctor --json "),
        ("serve --js", "serve --js"),
        ("serve --kernels p", "serve --kernels portable "),
        ("serve --log-format=j", "serve --log-format=json "),
        ("serve --device cu", "serve --device cuda "),
        ("serve --threads ", "serve --threads auto "),
        ("serve --max-body n", "serve --max-body n"),
        ("serve --config no", "serve --config notes.txt "),
        ("serve --watch n", "serve --watch net.pt2 "),
        ("check my", r"check my\ net.pt "),
        (r"check my\ n", r"check my\ net.pt "),
        ("check mo", "check models/"),
        ("nonsense --max-bo", "nonsense --max-bo"),
    ],
)
def test_tab(typed, before, after):
    assert typed(f"saccade {before}\t") == f"saccade {after}"


def test_every_command_and_setting_is_offered(typed, helped):
    commands, rows = helped
    assert set(typed("saccade \a").split()[1:]) == {*commands, "--help", "--version"}
    assert set(typed("saccade serve -\a").split()[2:]) == {"--help", *(row[0] for row in rows)}
