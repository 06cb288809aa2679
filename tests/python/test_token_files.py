"""Python's commands and Slurm's address.sh take the token files that the daemon takes."""

import re
import subprocess

import pytest

from saccade.commands.daemon import read_token
from saccade.errors import SaccadeError
from support.daemon import REPOSITORY
from support.token_files import FIRST, SECOND, TOKEN_FILES

FILES = TOKEN_FILES | {"after a bad line": f"Bearer {SECOND}\n{FIRST}\n".encode()}


@pytest.mark.parametrize("kind", FILES)
def test_the_first_token_is_taken(tmp_path, kind):
    (path := tmp_path / "tokens").write_bytes(FILES[kind])
    assert read_token(path) == FIRST
    script = (REPOSITORY / "deploy" / "slurm" / "address.sh").read_text()
    function = re.search(r"^first_token\(\) {.*?^}", script, re.M | re.S)[0]
    command = ["bash", "-c", f'{function}; first_token "$0"', path]
    assert subprocess.check_output(command) == f"{FIRST}\n".encode()


@pytest.mark.parametrize(
    ("text", "words"),
    [(f"# {FIRST}\nBearer {FIRST}\n", "holds no token"), ("\n" * (9 << 20), "larger than 8 MiB")],
    ids=["none", "large"],
)
def test_a_file_of_no_use_is_not_quoted(tmp_path, text, words):
    (path := tmp_path / "tokens").write_text(text)
    with pytest.raises(SaccadeError, match=words) as caught:
        read_token(path)
    assert FIRST not in str(caught.value)
