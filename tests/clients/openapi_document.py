"""Reads the OpenAPI document, and narrows its requests to those that suit one model.

Which requests are valid depends on the model, as no OpenAPI document can say. Once they are
narrowed, each must be served. What a reply may be is never changed.
"""

import base64
import copy

from support.pictures import encode, scene

IMAGE = encode(scene(24, 16))
SPARE_MODEL = "spare"


def resolve(document, node):
    while "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        node = document["components"][kind][name]
    return node


def operations(document):
    for path, item in document["paths"].items():
        for method, operation in item.items():
            yield method.upper(), path, operation


def suits(document, schema, head):
    return head in resolve(document, schema).get("x-heads", [head])


def parameters_for(document, operation, head):
    parameters = (resolve(document, node) for node in operation.get("parameters", []))
    return {p["name"]: p for p in parameters if suits(document, p["schema"], head)}


def as_schema(*entries):
    """What any of these parameters of GET /models takes."""
    schema = {"type": entries[0]["type"]}
    if "minimum" in entries[0]:
        schema["minimum"] = min(entry["minimum"] for entry in entries)
        schema["maximum"] = max(entry["maximum"] for entry in entries)
    words = [{"const": word} for word in {entry["word"] for entry in entries if "word" in entry}]
    return {"anyOf": [schema, *words]} if words else schema


def one_of(*values):
    return {"type": "string", "enum": list(values)}


def left_out(model):
    """Whether a deadline passes depends on the machine. A small max_side would leave less than
    the 8 pixels that keypoints need, and the other heads try it. No matcher is served."""
    return {"timeout", "timeout_ms", "matcher"} | (
        {"max_side"} if model["head"] == "keypoints" else set()
    )


def narrow_parameters(document, model):
    outputs = [output["name"] for output in model["outputs"]]
    shared = document["components"]["parameters"]
    shared["outputs"]["schema"] = one_of(outputs[0], ",".join(outputs))
    for entry in model["parameters"]:
        schema = resolve(document, shared[entry["name"]]["schema"])
        if len(schema["x-heads"]) > 1:
            schema.clear()
            schema.update(as_schema(entry))
    for _, path, operation in operations(document):
        own = copy.deepcopy(parameters_for(document, operation, model["head"]))
        # Unloading the model under test would turn the rest of the run into 404s.
        name = SPARE_MODEL if path.endswith("load") else model["name"]
        for key in own.keys() & {"model", "model_name"}:
            own[key] |= {"required": True, "schema": one_of(name)}
        for key in own.keys() & {"version", "file"}:
            own[key]["schema"] = one_of(*resolve(document, own[key]["schema"])["examples"])
        if path == "/match" and "outputs" in own:
            own["outputs"]["schema"] = one_of("keypoints0,keypoints1,matches")
        operation["parameters"] = [own[key] for key in own if key not in left_out(model)]


def narrow_forms(document):
    """A form's files are real only under the names that the document gives."""
    for name in ("Files", "OneFile", "Pairs"):
        form = document["components"]["requestBodies"][name]["content"]["multipart/form-data"]
        form["schema"] |= {"required": list(form["encoding"]), "additionalProperties": False}
    # A made-up tar seldom holds two files.
    del document["components"]["requestBodies"]["Pairs"]["content"]["application/x-tar"]


def narrow_tensors(document, model):
    schemas = document["components"]["schemas"]
    given = {
        "name": model["inputs"][0]["name"],
        "shape": [1],
        "datatype": "BYTES",
        "data": [base64.b64encode(IMAGE).decode()],
    }
    schemas["V2Input"]["required"].append("data")
    schemas["V2Input"]["properties"] = {key: {"enum": [value]} for key, value in given.items()}
    schemas["V2RequestedOutput"]["properties"]["name"] = one_of(model["outputs"][0]["name"])
    for key in ("inputs", "outputs"):
        schemas["V2Request"]["properties"][key]["maxItems"] = 1
    options = schemas["V2Parameters"]["properties"]
    for key, schema in list(options.items()):
        if key in left_out(model) or not suits(document, schema, model["head"]):
            del options[key]

    # The header must agree with the body. So POST sends JSON alone, and PUT a file alone.
    for method, path, operation in operations(document):
        if path.startswith("/v2") and path.endswith("/infer"):
            header = operation["parameters"].pop()
            content = resolve(document, operation["requestBody"])["content"]
            media_type = "application/json" if method == "POST" else "application/octet-stream"
            operation["requestBody"] = {
                "required": True,
                "content": {media_type: content[media_type]},
            }
            if method == "PUT":
                operation["parameters"].append(header | {"required": True, "schema": one_of("0")})


def narrowed(document, model):
    """For an entry of GET /models."""
    document = copy.deepcopy(document)
    narrow_parameters(document, model)
    narrow_forms(document)
    narrow_tensors(document, model)
    return document


def keep_only(document, *paths):
    """Leaves these paths, each with the first of its body's media types."""
    document["paths"] = {path: document["paths"][path] for path in paths}
    for _, _, operation in operations(document):
        body = resolve(document, operation["requestBody"])
        body["content"] = dict([next(iter(body["content"].items()))])
    return document
