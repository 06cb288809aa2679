"""Runs schemathesis, with every check, against a daemon. One seed always sends the same requests.

For a longer search, set TEST_SEED and TEST_EXAMPLES.
"""

import collections
import contextlib
import gzip
import json
import os
import re
from dataclasses import dataclass, field
from unittest import mock

import jsonschema_rs
import numpy as np
import schemathesis
from hypothesis import strategies
from hypothesis.internal.conjecture import providers
from hypothesis.internal.constants_ast import Constants
from openapi_document import IMAGE
from schemathesis.core.failures import AcceptedNegativeData
from schemathesis.core.parameters import ParameterLocation
from schemathesis.engine import events, from_schema
from schemathesis.generation.meta import CoverageScenario, coverage_scenario
from schemathesis.openapi.checks import RejectedPositiveData

from support.daemon import PATIENCE_S, npy, npz
from support.pictures import encode, scene
from support.streams import lines, tar

SEED = int(os.environ.get("TEST_SEED", 1))
EXAMPLES = int(os.environ.get("TEST_EXAMPLES", 5))
ARRAY_FORMATS = ("npz", "safetensors")
BOOLEAN_WORDS = {"0", "1", "no", "yes", "off", "on"}
OUT_OF_RANGE = {
    CoverageScenario.VALUE_BELOW_MINIMUM,
    CoverageScenario.VALUE_ABOVE_MAXIMUM,
    CoverageScenario.STRING_BELOW_MIN_LENGTH,
    CoverageScenario.STRING_ABOVE_MAX_LENGTH,
    CoverageScenario.INVALID_ENUM_VALUE,
}

images = strategies.sampled_from([IMAGE, encode(scene(17, 30), "JPEG")])
# The last is neither an image nor an array, and costs its stream one line.
others = strategies.sampled_from([npy(np.array(scene(16, 24))), npz(np.ones((1, 9, 8))), b"text"])
archives = strategies.lists(images | others, min_size=1, max_size=3).map(tar)
gzipped = archives.map(lambda archive: gzip.compress(archive, mtime=0))
schemathesis.openapi.media_type("application/octet-stream", images)
schemathesis.openapi.media_type("application/x-tar", archives | gzipped)
schemathesis.deserializer("application/x-ndjson")(lambda _, response: lines(response.content))


def configure(daemon, token):
    # Otherwise a reply, and so the machine's speed, could steer later requests.
    unsteered = {"extra-data-sources": {"responses": False}, "operation-ordering": "none"}
    return schemathesis.Config.from_dict(
        {
            "seed": SEED,
            "base-url": daemon.url,
            "request-timeout": PATIENCE_S,
            "auth": {"openapi": {"bearer": {"bearer": token}}},
            # They judge the generator's speed and yield. The tests check what it reached.
            "suppress-health-check": ["all"],
            "cache": {"enabled": False},
            "analysis": {"constants": {"enabled": False}},
            "generation": {"max-examples": EXAMPLES, "database": "none", "no-shrink": True},
            "phases": {
                "examples": unsteered | {"fill-missing": True},
                # Not QUERY: llhttp does not know that method, so it is a 400 and not a 405.
                "coverage": unsteered | {"unexpected-methods": ["GET", "POST", "PATCH", "OPTIONS"]},
                "fuzzing": unsteered | {"error-feedback": {"enabled": False}},
                # No route makes anything for another to use.
                "stateful": {"enabled": False},
            },
            "operations": [
                # Coverage takes up to 300 requests for an operation. These have the handler and
                # the parameters of another, so they get only the other phases.
                {
                    "include-name-regex": "^HEAD|^PUT|^POST .*(version|/invo|:predict)",
                    "phases": {"coverage": {"enabled": False}},
                },
                # The document says in words that no string in this JSON may hold a NUL.
                {"include-path-regex": "^/v2.*infer$", "generation": {"allow-x00": False}},
            ],
        }
    )


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def as_read(name, value):
    if name in ("normalize", "per_class", "subpixel") and str(value).lower() in BOOLEAN_WORDS:
        return True
    with contextlib.suppress(TypeError, ValueError):
        return json.loads(value)
    return value


def is_valid_as_read(document, request):
    """Null counts as absent, and parameters are read as text."""
    request = without_nulls(request)
    if isinstance(request, dict) and isinstance(given := request.get("parameters"), dict):
        request["parameters"] = {name: as_read(name, value) for name, value in given.items()}
    schema = {"$ref": "#/components/schemas/V2Request", "components": document["components"]}
    return jsonschema_rs.is_valid(schema, request)


def is_fault(document, failure, case, response):
    """False for what the document says in words, since a schema cannot."""
    is_v2_json = case.path.endswith("/infer") and case.media_type == "application/json"
    is_form_stream = case.path == "/infer" and case.media_type == "multipart/form-data"
    if isinstance(failure, AcceptedNegativeData) and is_form_stream:
        # A stream is a 200 before its outcome is known, so a bad form shows only in its lines.
        return case.meta.is_negative_at(ParameterLocation.QUERY)
    if isinstance(failure, AcceptedNegativeData) and is_v2_json:
        return not is_valid_as_read(document, case.body)
    if (
        isinstance(failure, RejectedPositiveData)
        and is_v2_json
        and "classification" in response.text
    ):
        # To JSON Schema 5.0 is an integer, but a count must be digits alone.
        return not re.search(r'"classification": -?\d+[.e]', json.dumps(case.body))
    if isinstance(failure, RejectedPositiveData) and "dtype=float16 is only for" in response.text:
        # A schema cannot tie one parameter of a query to another.
        return case.query.get("dtype") != "float16" or case.query.get("format") in ARRAY_FORMATS
    return True


@schemathesis.check
def out_of_range_rejection(context, response, case):
    """negative_data_rejection lets a bad value in a query pass if a good one is beside it."""
    if coverage_scenario(case) in OUT_OF_RANGE:
        assert 400 <= response.status_code < 500, case.meta.phase.data.description


@dataclass
class Outcome:
    failures: list = field(default_factory=list)
    # For each method and path that gave a 200, the media types.
    served: dict = field(default_factory=lambda: collections.defaultdict(set))

    def add(self, recorder):
        for key, exchange in recorder.interactions.items():
            request, response = exchange.request, exchange.response
            if response and response.status_code == 200:
                media_type = response.headers.get("content-type", [None])[0]
                self.served[request.method, recorder.cases[key].value.path].add(media_type)
            self.failures += [
                f"{check.name}: {request.method} {request.uri}\ngave {response.content!r:.1000}\n"
                f"for {request.body!r:.4000}\n{check.failure_info.failure.message}"
                for check in recorder.checks.get(key, [])
                if check.failure_info
            ]


# Hypothesis would mix in literals from whichever of our modules other tests have imported.
@mock.patch.object(providers, "_get_local_constants", Constants)
def run(daemon, token, document):
    schema = schemathesis.openapi.from_dict(document, config=configure(daemon, token))

    @schema.hook
    def filter_failure(context, failure, case, response):
        return is_fault(document, failure, case, response)

    outcome = Outcome()
    for event in from_schema(schema).execute():
        if isinstance(event, events.NonFatalError):
            outcome.failures.append(f"error: {event.label}: {event.info.format()}")
        elif isinstance(event, events.ScenarioFinished):
            outcome.add(event.recorder)
    return outcome
