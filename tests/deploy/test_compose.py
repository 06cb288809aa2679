"""deploy/compose: Compose reads its files, and Prometheus runs the dashboard on a real daemon."""

import json
import math
import re
import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

from support.daemon import PATIENCE_S, REPOSITORY, Daemon, wait_until
from support.metrics import Metrics
from support.namespaces import run
from support.pictures import encode, scene
from support.tree import mounted

FOLDER = REPOSITORY / "deploy" / "compose"
TOOLS = REPOSITORY / ".deps" / "containers"
DASHBOARD = json.loads((FOLDER / "grafana" / "dashboards" / "saccade.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]


@pytest.fixture(scope="module", autouse=True)
def tools():
    run(REPOSITORY / "scripts" / "deploy_tools" / "containers.sh")


def services(*files):
    flags = (part for name in files for part in ("--file", FOLDER / name))
    result = run(TOOLS / "compose/bin/docker-compose", *flags, "config", "--format", "json")
    assert not result.stderr
    return json.loads(result.stdout)["services"]


@pytest.mark.parametrize(("more", "target"), [((), "cpu"), (("compose.cuda.yaml",), "cuda")])
def test_compose_accepts_the_files_and_publishes_only_on_loopback(more, target):
    found = services("compose.yaml", *more)
    build = found["saccade"]["build"]
    assert (build["context"], build["target"]) == (str(REPOSITORY), target)
    assert f" AS {target}\n" in (REPOSITORY / build["dockerfile"]).read_text()
    assert {port["host_ip"] for each in found.values() for port in each["ports"]} == {"127.0.0.1"}
    drain_s = re.search(r"--drain-timeout-s S  \(default (\d+)", run(Daemon.binary, "help").stdout)
    assert int(found["saccade"]["stop_grace_period"].removesuffix("s")) > int(drain_s[1])


def test_the_paths_and_addresses_agree_between_the_files():
    found = services("compose.yaml")
    mounts = {
        volume["target"]: FOLDER / volume["source"]
        for name in ("prometheus", "grafana")
        for volume in found[name]["volumes"]
        if volume["type"] == "bind"
    }
    assert (mounts["/etc/prometheus"] / "prometheus.yml").is_file()
    home = found["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    folder, _, name = home.rpartition("/")
    assert (mounts[folder] / name).is_file()
    assert f"path: {folder}\n" in (mounts[folder] / "provider.yaml").read_text()
    source = (mounts["/etc/grafana/provisioning/datasources"] / "prometheus.yaml").read_text()
    assert f"url: http://prometheus:{found['prometheus']['ports'][0]['target']}\n" in source


def ask(route, **query):
    url = f"http://127.0.0.1:9090/api/v1/{route}?{urlencode(query)}"
    with build_opener(ProxyHandler({})).open(url, timeout=PATIENCE_S) as reply:
        return json.load(reply)["data"]


def filled(expression):
    """As Grafana does it, with All chosen."""
    expression = expression.replace("$__rate_interval", "1h")
    return re.sub(r"\$(instance|model)\b", ".+", expression)


def evaluate(expression):
    return ask("query", query=filled(expression))["result"]


@contextmanager
def prometheus(folder):
    command = [TOOLS / "prometheus", "--config.file", FOLDER / "prometheus" / "prometheus.yml"]
    command += ["--storage.tsdb.path", folder / "data", "--web.listen-address", "127.0.0.1:9090"]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_a_fresh_scrape(process, daemon):
    sent = Metrics.of(daemon).total("saccade_requests_total", route="/infer")

    def has_it():
        assert process.poll() is None, "Prometheus has exited"
        with suppress(OSError):  # It may not listen yet.
            return evaluate(f'sum(saccade_requests_total{{route="/infer"}}) == {sent}')

    wait_until(lambda: has_it() or run("sleep", 0.2).returncode, "a scrape")


@pytest.fixture(scope="module")
def scraped(network, tmp_path_factory):
    """The daemon's metrics, once Prometheus has seen good and bad requests between two scrapes."""
    folder = tmp_path_factory.mktemp("prometheus")
    # As the image has it, and Compose adds to that.
    variables = services("compose.yaml")["saccade"]["environment"] | {"SACCADE_AUTO_TOKEN": "true"}
    (folder / "hosts").write_text(f"{network.address} saccade\n")
    with (
        mounted("--bind", folder / "hosts", "/etc/hosts"),
        network.entered(),
        Daemon(listen="0.0.0.0:8000", **variables) as daemon,
        prometheus(folder) as process,
    ):
        token = re.search(r"  token    (\w+)", daemon.log())[1]
        bearer = {"Authorization": f"Bearer {token}"}
        for _ in range(2):
            assert daemon.request("POST", "/infer", encode(scene(96, 72)), bearer).status == 200
            assert daemon.request("POST", "/infer", b"", bearer).status == 400
            assert daemon.post(b"").status == 401
            wait_for_a_fresh_scrape(process, daemon)
        yield Metrics.of(daemon)


def test_every_query_gives_numbers_and_the_labels_of_its_legend(scraped):
    assert len(TARGETS) > 30
    for target in TARGETS:
        series = evaluate(target["expr"])
        assert series, target
        wanted = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
        for groups in re.findall(r"^\w+ by \((.*?)\)", target["expr"]):
            wanted |= set(groups.split(", "))
        for each in series:
            assert math.isfinite(float(each["value"][1])), (target, each)
            assert wanted <= each["metric"].keys(), (target, each)


def test_every_metric_and_label_that_is_named_exists(scraped):
    """A query can give an answer in spite of a mistake, through `or` or a negative match."""
    variables = [v["query"] for v in DASHBOARD["templating"]["list"] if v["type"] == "query"]
    alerts = [rule["query"] for group in ask("rules")["groups"] for rule in group["rules"]]
    assert variables and alerts
    text = "\n".join([*(target["expr"] for target in TARGETS), *variables, *alerts])
    for name, matchers in re.findall(r'\b((?:saccade|process)_\w+)(?:{(.*?")})?', text):
        labels = {label for has in scraped.series(name) for label, _ in has}
        assert scraped.series(name), name
        assert set(re.findall(r'(\w+)[=!]~?=?"', matchers)) <= labels | {"instance"}, name
    for variable in variables:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable).groups()
        assert ask(f"label/{label}/values", **{"match[]": filled(selector)}), variable
