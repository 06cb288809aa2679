"""The manual's pages, and its tables that are generated from the daemon's. `make docs` runs it."""

import re
import subprocess

from support.daemon import BUILD, REPOSITORY, Daemon
from support.metrics import Metrics

DOCS = REPOSITORY / "docs"


def pages():
    folders = ("docs", "deploy", "examples", "model", "runtime", "tests")
    nested = (page for folder in folders for page in (REPOSITORY / folder).rglob("*.md"))
    return [*REPOSITORY.glob("*.md"), *nested]


def with_section(page, name, text):
    opening, closing = f"<!-- {name} -->", f"<!-- end of {name} -->"
    return f"{page.split(opening)[0]}{opening}\n{text}\n{closing}{page.split(closing)[1]}"


def written(name):
    """By the program that writes the man page, with the flags in its sentences marked as code."""
    line = f"@MARKDOWN_{name}@\n"
    table = subprocess.check_output([BUILD / "write_manual"], input=line, text=True)
    return re.sub(r" +\|", " |", re.sub(r"(?<= )(--[a-z-]+|\$[A-Z_]+)", r"`\1`", table.strip()))


def metrics_table(daemon):
    metrics, lines = Metrics.of(daemon), ["| Metric | Type | Labels | Meaning |", "|---" * 4 + "|"]
    for name, meaning in re.findall(r"^# HELP (\w+) (.*)", metrics.text, re.MULTILINE):
        series = metrics.series(name) or metrics.series(f"{name}_count")
        labels = ", ".join(sorted({f"`{label}`" for pairs in series for label, _ in pairs}))
        lines.append(f"| `{name}` | {metrics.types[name]} | {labels and labels + ' '}| {meaning} |")
    return "\n".join(lines)


def with_tables(daemon):
    """What each page that has a generated table should hold."""
    tables = [
        (DOCS / "settings.md", "settings", written("SETTINGS")),
        (DOCS / "api.md", "errors", written("ERRORS")),
        (DOCS / "monitoring.md", "metrics", metrics_table(daemon)),
    ]
    return {page: with_section(page.read_text(), name, text) for page, name, text in tables}


if __name__ == "__main__":
    with Daemon() as started:
        for path, content in with_tables(started).items():
            path.write_text(content)
