"""/openapi.json is valid, says what the daemon's tables say, and holds under schemathesis."""

import collections
import copy
import json
import re

import jsonschema_rs
import pytest
import schemathesis
import torch
from openapi_document import (
    IMAGE,
    SPARE_MODEL,
    as_schema,
    keep_only,
    narrowed,
    operations,
    parameters_for,
    resolve,
)
from openapi_run import run

from e2e.checks import run_daemon, save
from support.daemon import REPOSITORY, Daemon
from support.heads import Constant
from support.streams import tar

TOKEN = "a-token-for-the-tests-of-openapi"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}
INFERENCE = ["/infer", "/v2/models/{model}/infer", "/predictions/{model}"]
LABELS = {"labels": ["cat", "dog", "größe"]}
# A model for each head, under its name: the shapes that it returns, and the head's keys.
HEADS = {
    "raw": ([(3, 4, 4), (2,)], {}),
    "keypoints": (None, {}),
    "classes": ([(3,)], {"activation": "none"} | LABELS),
    "embedding": ([(5,)], {}),
    "boxes": ([(7, 9)], {"layout": "yolov8"} | LABELS),
    "mask": ([(1, 4, 4)], {}),
}


class Cells(torch.nn.Module):
    """SuperPoint's two maps, at their smallest."""

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Conv2d(1, 65 + 4, 8, stride=8)

    def forward(self, x):
        maps = self.layer(x)
        return maps[:, :65], maps[:, 65:]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    torch.manual_seed(0)
    for head, (shapes, keys) in HEADS.items():
        network = Cells() if head == "keypoints" else Constant(*map(torch.rand, shapes))
        image = {} if head == "keypoints" else {"color": "rgb"}
        save(network, folder / f"{head}.pt", {"input": image, "head": {"type": head} | keys})
    save(torch.nn.Identity(), folder / f"{SPARE_MODEL}.pt")
    (folder / "broken.pt").write_text("so that /models has a failure to list")
    tokens = tmp_path_factory.mktemp("access") / "tokens"
    tokens.write_text(TOKEN)
    with Daemon(folder, "--token-file", tokens, "--allow-control", "--threads", 1) as daemon:
        yield daemon


def get(daemon, path):
    return daemon.request("GET", path, None, AUTHORIZED).json()


@pytest.fixture
def document(daemon):
    return get(daemon, "/openapi.json")


@pytest.fixture(scope="module")
def models(daemon):
    return {model["name"]: model for model in get(daemon, "/models")["models"]}


def test_it_is_valid_openapi(document):
    schemathesis.openapi.from_dict(copy.deepcopy(document)).validate()
    components = document["components"]
    for schema in components["schemas"].values():
        jsonschema_rs.meta.validate(schema)
    # The specification's own schema can say none of the rest.
    defined = {f"{kind}/{name}" for kind in components for name in components[kind]}
    used = set(re.findall(r'"\$ref": "#/components/(.*?)"', json.dumps(document)))
    assert used == defined - {"securitySchemes/bearer"}
    names = re.findall(r'"operationId": "(.*?)"', json.dumps(document))
    assert len(set(names)) == len(names) == len(document["paths"])
    for _, path, operation in operations(document):
        parameters = [resolve(document, node) for node in operation.get("parameters", [])]
        in_path = [parameter["name"] for parameter in parameters if parameter["in"] == "path"]
        assert in_path == re.findall(r"{(.*?)}", path)


def test_its_version_is_the_daemons(document):
    assert run_daemon("--version").stdout.split()[:2] == ["saccade", document["info"]["version"]]


def test_it_asks_for_a_token_only_if_the_daemon_does(document, tmp_path):
    assert document["security"] == [{"bearer": []}]
    with Daemon(tmp_path, "--watch") as tokenless:
        assert "security" not in tokenless.request("GET", "/openapi.json").json()


def test_its_paths_methods_and_open_routes_are_the_daemons(daemon, document):
    source = (REPOSITORY / "server" / "routes" / "routes.c").read_text()
    table = source[source.index("} routes[] = {") :].partition("};")[0]
    assert sorted(document["paths"]) == sorted(re.findall(r'{"(/.*?)"', table))
    for path, item in document["paths"].items():
        target = re.sub(r"{.*?}", "1", path)
        allowed = daemon.request("DELETE", target, None, AUTHORIZED).headers["Allow"]
        assert allowed.lower().split(", ") == list(item)
        for method, operation in item.items():
            is_open = daemon.request(method.upper(), target).status != 401
            assert (
                is_open
                == (operation.get("security") == [])
                == ("401" not in operation["responses"])
            )


def test_its_error_codes_are_the_daemons(document):
    header = (REPOSITORY / "proto" / "core" / "status.h").read_text()
    statuses = dict(re.findall(r'X\(ST_\w+, "(\w+)", (\d+),', header))
    # No client gets these: the second is for one that has left, and the third ends a start.
    for code in ("ok", "cancelled", "bad_setting"):
        del statuses[code]
    assert document["components"]["schemas"]["ErrorCode"]["enum"] == list(statuses)
    listed = set()
    for _, path, operation in operations(document):
        for status, response in operation["responses"].items():
            content = resolve(document, response).get("content", {}).get("application/json", {})
            for code in (
                content.get("schema", {}).get("properties", {}).get("code", {}).get("enum", [])
            ):
                assert re.fullmatch(status.replace("X", "."), statuses[code]), (path, code)
                listed.add(code)
    # The first is only for paths that are no route, and the second only in a stream's last line.
    assert statuses.keys() - listed == {"not_supported", "spill_full"}


@pytest.mark.parametrize("head", HEADS)
def test_its_parameters_are_those_that_each_head_takes(daemon, document, head):
    refusal = daemon.request("POST", f"/infer?model={head}&other=1", IMAGE, AUTHORIZED).json()
    taken = refusal["error"].partition("this model takes ")[2].split(", ")
    assert sorted(parameters_for(document, document["paths"]["/infer"]["post"], head)) == sorted(
        taken
    )


def test_it_has_every_head(document, tmp_path):
    path = save(torch.nn.Identity(), tmp_path / "odd.pt", {"head": {"type": "?"}})
    heads = re.search(r"raw.*(?=, not)", run_daemon("check", path).stdout)[0].split(", ")
    assert heads == document["components"]["schemas"]["Head"]["enum"] == [*HEADS, "matches"]


def test_its_ranges_span_those_of_the_heads(document, models):
    listed = collections.defaultdict(dict)
    for head in HEADS:
        for parameter in models[head]["parameters"]:
            listed[parameter["name"]][head] = parameter
    assert listed
    for name, heads in listed.items():
        schema = resolve(document, document["components"]["parameters"][name]["schema"])
        del schema["description"]
        assert schema == as_schema(*heads.values()) | {"x-heads": list(heads)}


@pytest.mark.parametrize("name", ["max_side", "timeout_ms", "priority"])
def test_its_other_ranges_end_where_the_daemons_do(daemon, document, name):
    schema = resolve(document, document["components"]["parameters"][name]["schema"])
    number = schema.get("anyOf", [schema])[0]
    low, high = number["minimum"], number["maximum"]
    for value in (low - 1, low, high, high + 1):
        reply = daemon.request("POST", f"/infer?model=raw&{name}={value}", IMAGE, AUTHORIZED)
        assert (reply.json().get("code") != "bad_parameter") == (low <= value <= high)


def test_schemathesis_finds_no_fault(daemon, document, models):
    outcome = run(daemon, TOKEN, narrowed(document, models["keypoints"]))
    assert not outcome.failures, "\n\n".join(outcome.failures)
    assert outcome.served.keys() == {(method, path) for method, path, _ in operations(document)}
    responses = document["components"]["responses"]
    # It varies one thing at a time, and a tar comes only of both a stream and a binary format.
    stream = daemon.request("POST", "/infer?model=keypoints&format=npz", tar([IMAGE]), AUTHORIZED)
    outcome.served["POST", "/infer"].add(stream.headers["Content-Type"])
    assert outcome.served["POST", "/infer"] == responses["Result"]["content"].keys()
    assert outcome.served["POST", INFERENCE[1]] == responses["V2Result"]["content"].keys()


@pytest.mark.parametrize("head", [head for head in HEADS if head != "keypoints"])
def test_schemathesis_finds_no_fault_with_another_head(daemon, document, models, head):
    outcome = run(daemon, TOKEN, keep_only(narrowed(document, models[head]), *INFERENCE))
    assert not outcome.failures, "\n\n".join(outcome.failures)
    assert outcome.served.keys() == {
        (method, path) for method in ("POST", "PUT") for path in INFERENCE
    }


@pytest.mark.parametrize(
    ("schema", "mistake", "check"),
    [
        ("Digest", {"maxLength": 15}, "response_schema_conformance"),
        ("NmsRadius", {"maximum": 65}, "positive_data_acceptance"),
        ("NmsRadius", {"maximum": 63}, "out_of_range_rejection"),
    ],
)
def test_schemathesis_finds_a_wrong_document(daemon, document, models, schema, mistake, check):
    document["components"]["schemas"][schema] |= mistake
    outcome = run(daemon, TOKEN, keep_only(narrowed(document, models["keypoints"]), "/infer"))
    assert check in {failure.partition(":")[0] for failure in outcome.failures}
