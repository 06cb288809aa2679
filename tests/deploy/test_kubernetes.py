"""deploy/kubernetes, against a real API server, KServe's schema and the real daemon."""

import ast
import contextlib
import copy
import json
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml

from support import grpc, http2, oip
from support.daemon import BINARY, PATIENCE_S, REPOSITORY, Daemon, npy, wait_until
from support.gate import Gate, number
from support.metrics import Metrics
from support.namespaces import run
from support.unpacked import poll, running

SHIPPED = REPOSITORY / "deploy" / "kubernetes"
TOOLS = REPOSITORY / ".deps" / "kubernetes"
KUBECTL = TOOLS / "bin" / "kubectl"
RUNTIME = yaml.safe_load((SHIPPED / "kserve" / "serving-runtime.yaml").read_text())
SERVICE = yaml.safe_load((SHIPPED / "kserve" / "inference-service.yaml").read_text())
TOKEN = "3f9c1d0a6b7e48c2a5d4f8e1907b3c66"
BEARER = {"Authorization": f"Bearer {TOKEN}"}

pytestmark = pytest.mark.usefixtures("inside")


class Doubles(torch.nn.Module):
    def forward(self, x):
        return 2 * x


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Each kustomization's objects by kind. The one in the docs has most components."""
    run(REPOSITORY / "scripts" / "deploy_tools" / "kubernetes.sh")
    top = tmp_path_factory.mktemp("kustomize")
    shutil.copytree(SHIPPED, top / "deploy" / "kubernetes")
    page = (SHIPPED / "README.md").read_text()
    (top / "mine").mkdir()
    (top / "mine" / "kustomization.yaml").write_text(re.search("```yaml\n(.*?)```", page, re.S)[1])
    for name in ("token", "public"):
        (top / name).mkdir()
        parts = {"resources": ["../deploy/kubernetes/base"]}
        parts["components"] = [f"../deploy/kubernetes/components/{n}" for n in (name, "autoscale")]
        (top / name / "kustomization.yaml").write_text(yaml.dump(parts))
    folders = {path.name: path for path in (SHIPPED / "base", *SHIPPED.glob("overlays/*"))}
    folders |= {"token": top / "token", "public": top / "public"}
    return {
        name: {o["kind"]: o for o in yaml.safe_load_all(run(KUBECTL, "kustomize", folder).stdout)}
        for name, folder in (folders | {"documented": top / "mine"}).items()
    }


@pytest.fixture(scope="module")
def submit(built, network, tmp_path_factory):
    """Has an API server judge objects, in a namespace that enforces the restricted profile."""
    folder = tmp_path_factory.mktemp("cluster")
    run("openssl", "genrsa", "-out", folder / "key", 2048)
    (folder / "tokens").write_text("only-a-test,tester,1,system:masters\n")
    etcd = (TOOLS / "bin" / "etcd", f"--data-dir={folder}/etcd")
    etcd += tuple(f"--{x}-client-urls=http://127.0.0.1:2379" for x in ("listen", "advertise"))
    etcd += ("--listen-peer-urls=http://127.0.0.1:2380",)
    server = (
        TOOLS / "bin" / "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        f"--advertise-address={network.address}",
        f"--cert-dir={folder}",
        f"--token-auth-file={folder}/tokens",
        f"--service-account-key-file={folder}/key",
        f"--service-account-signing-key-file={folder}/key",
        "--service-account-issuer=https://issuer.example",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--disable-admission-plugins=ServiceAccount",  # No controller makes the default one here.
    )
    client = (KUBECTL, "--server=https://127.0.0.1:6443", "--token=only-a-test")
    client += (f"--certificate-authority={folder}/apiserver.crt",)
    client += ("--tls-server-name=kubernetes",)

    def kubectl(*arguments, **options):
        return network.run(*client, *arguments, env={"HOME": str(folder)}, **options)

    def judge(*objects):
        flags = ("--dry-run=server", "--validate=strict", "--warnings-as-errors", "-n", "vision")
        return kubectl("create", *flags, "-f", "-", input=yaml.dump_all(objects), check=False)

    with contextlib.ExitStack() as stack:
        with network.entered():
            stack.enter_context(running(*etcd, log=folder / "etcd.log"))
            process = stack.enter_context(running(*server, log=folder / "server.log"))
        stack.callback(process.kill)  # It has nothing to save, and takes long to stop.

        def is_ready():
            assert process.poll() is None, (folder / "server.log").read_text()
            if "Serving securely" not in (folder / "server.log").read_text():
                return False
            return kubectl("get", "--raw=/readyz", check=False).returncode == 0

        poll(is_ready, "the API server")
        labels = {f"pod-security.kubernetes.io/{x}": "restricted" for x in ("enforce", "warn")}
        namespace = {"apiVersion": "v1", "kind": "Namespace"}
        namespace["metadata"] = {"name": "vision", "labels": labels}
        kubectl("create", "-f", "-", input=json.dumps(namespace))
        yield judge


def spec_of(objects):
    return copy.deepcopy(objects["Deployment"]["spec"]["template"]["spec"])


def pod(spec):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "saccade"}, "spec": spec}


def kserve_spec():
    """The parts of the pod that KServe takes from the two files."""
    spec = copy.deepcopy({key: RUNTIME["spec"][key] for key in ("containers", "volumes")})
    predictor = SERVICE["spec"]["predictor"]
    spec["containers"][0]["lifecycle"] = predictor["model"]["lifecycle"]
    return spec | {"terminationGracePeriodSeconds": predictor["terminationGracePeriodSeconds"]}


def variables(container):
    return {each["name"]: each["value"] for each in container["env"]}


def port_number(container, port):
    ports = container["ports"]
    return next(p["containerPort"] for p in ports if port in (p.get("name"), p["containerPort"]))


def project(folder, text):
    """Writes a Secret's volume as the kubelet does: a new folder, and then a link that flips."""
    folder.mkdir(parents=True, exist_ok=True)
    old = (folder / "..data").exists() and (folder / "..data").resolve()
    new = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    (new / "tokens").write_text(text)
    (folder / "..new").symlink_to(new.name)
    (folder / "..new").rename(folder / "..data")
    if old:
        shutil.rmtree(old)
    else:
        (folder / "tokens").symlink_to("..data/tokens")


class Container(Daemon):
    """The daemon with only a manifest's arguments, variables and Secret, its paths under `root`."""

    def __init__(self, spec, root, network):
        (self.manifest,) = spec["containers"]

        def moved(text):
            text = text.replace("{{.Name}}", SERVICE["metadata"]["name"])
            return f"{root}{text}" if text.startswith("/") else text

        secrets = [volume["name"] for volume in spec["volumes"] if "secret" in volume]
        for mount in self.manifest["volumeMounts"]:
            if mount["name"] in secrets:
                self.secret = Path(moved(mount["mountPath"]))
                project(self.secret, TOKEN)
        self.log_file = root / "log"
        self.address = network.address, self.manifest["ports"][0]["containerPort"]
        self.folder = contextlib.nullcontext()
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(
                [BINARY, *map(moved, self.manifest["args"])],
                env={name: moved(value) for name, value in variables(self.manifest).items()},
                stdout=log,
                stderr=log,
            )

    def probe(self, kind):
        wanted = self.manifest[f"{kind}Probe"]["httpGet"]
        assert self.address[1] == port_number(self.manifest, wanted["port"])
        assert self.process.poll() is None, self.log()
        with contextlib.suppress(ConnectionError):
            return self.request("GET", wanted["path"]).status == 200

    def wait_until_ready(self):
        poll(lambda: self.probe("liveness"), "the liveness probe")
        first = "startup" if "startupProbe" in self.manifest else "readiness"
        poll(lambda: self.probe(first), f"the {first} probe")
        assert self.probe("readiness") and self.probe("liveness")


def test_the_api_server_takes_every_object_and_its_pod(built, submit):
    assert set(built) == {"base", "gpu", "autoscale", "documented", "token", "public"}
    pods = [pod(spec) for spec in (*map(spec_of, built.values()), kserve_spec())]
    everything = [each for objects in built.values() for each in objects.values()] + pods
    result = submit(*everything)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("created (server dry run)") == len(everything)


def test_the_api_server_refuses_a_misspelt_field_and_a_looser_pod(built, submit):
    text = json.dumps(built["base"]["Deployment"]).replace("readinessProbe", "readynessProbe")
    result = submit(json.loads(text))
    assert result.returncode == 1 and "unknown field" in result.stderr
    spec = spec_of(built["base"])
    del spec["securityContext"]["runAsNonRoot"]
    result = submit(pod(spec))
    assert result.returncode == 1 and 'violates PodSecurity "restricted' in result.stderr


def test_the_objects_name_each_other(built):
    for objects in built.values():
        template = objects["Deployment"]["spec"]["template"]
        (container,) = template["spec"]["containers"]
        service, budget = objects["Service"]["spec"], objects["PodDisruptionBudget"]["spec"]
        labels = template["metadata"]["labels"]
        assert service["selector"] == budget["selector"]["matchLabels"] == labels
        scraped = int(template["metadata"]["annotations"]["prometheus.io/port"])
        assert port_number(container, service["ports"][0]["targetPort"]) == scraped
        is_scaled = "HorizontalPodAutoscaler" in objects
        assert ("replicas" in objects["Deployment"]["spec"]) != is_scaled
    (container,) = spec_of(built["documented"])["containers"]
    assert container["image"] == "registry.example/saccade:0.1.0-cuda"
    assert container["resources"]["limits"]["nvidia.com/gpu"] == 1


def test_a_pod_is_not_killed_before_its_drain_ends(built):
    for spec in (*map(spec_of, built.values()), kserve_spec()):
        (container,) = spec["containers"]
        sleep = container["lifecycle"]["preStop"]["sleep"]["seconds"]
        drain = float(variables(container)["SACCADE_DRAIN_TIMEOUT_S"])
        assert 0 < sleep < spec["terminationGracePeriodSeconds"] - drain


def test_the_base_serves_the_built_in_model(built, tmp_path, network):
    with Container(spec_of(built["base"]), tmp_path, network) as daemon:
        daemon.wait_until_ready()
        image = npy(np.random.default_rng(0).random((48, 64), np.float32))
        assert daemon.post(image).status == 401
        headers = BEARER | {"Host": "saccade.vision.svc:8000"}
        reply = daemon.request("POST", "/infer", image, headers)
        assert reply.json()["model"] == "superpoint-slim" and reply.json()["outputs"]["keypoints"]


def test_only_the_public_component_opens_a_pod(built, tmp_path, network):
    for name, spec in [*((k, spec_of(v)) for k, v in built.items()), ("kserve", kserve_spec())]:
        found = variables(spec["containers"][0])
        secrets = [volume["secret"] for volume in spec["volumes"] if "secret" in volume]
        assert ("SACCADE_PUBLIC" in found) == (name == "public") == (not secrets)
        assert not any(secret.get("optional") for secret in secrets)
    with Container(spec_of(built["public"]), tmp_path, network) as daemon:
        daemon.wait_until_ready()
        assert daemon.request("GET", "/models").status == 200


@pytest.mark.parametrize("name", ["token", "kserve"])
def test_a_pod_is_scraped_with_no_token_and_follows_its_secret(built, tmp_path, network, name):
    if name == "kserve":
        spec, notes, prefix = kserve_spec(), RUNTIME["spec"]["annotations"], "prometheus.kserve.io"
        (tmp_path / "mnt" / "models").mkdir(parents=True)
        torch.jit.script(Doubles()).save(tmp_path / "mnt" / "models" / "model.pt")
    else:
        notes = built[name]["Deployment"]["spec"]["template"]["metadata"]["annotations"]
        spec, prefix = spec_of(built[name]), "prometheus.io"
    with Container(spec, tmp_path, network) as daemon:
        daemon.wait_until_ready()
        assert int(notes[f"{prefix}/port"]) == daemon.address[1]
        assert b"\nsaccade_items_waiting{" in daemon.request("GET", notes[f"{prefix}/path"]).body
        through_an_ingress = {"X-Forwarded-For": "192.0.2.7"}
        assert daemon.request("GET", "/metrics", headers=through_an_ingress).status == 401
        assert daemon.request("GET", "/v2").status == 401
        assert daemon.request("GET", "/v2", headers=BEARER).status == 200
        with http2.Connection(daemon) as connection:
            metadata = {"authorization": BEARER["Authorization"]}
            outcome = grpc.call(connection, "ServerMetadata", grpc.framed(b""), metadata)
            assert outcome.messages[0][1] == [b"saccade"]
        project(daemon.secret, TOKEN[::-1])
        poll(lambda: daemon.request("GET", "/v2", headers=BEARER).status == 401, "the new Secret")
        new = {"Authorization": f"Bearer {TOKEN[::-1]}"}
        assert daemon.request("GET", "/v2", headers=new).status == 200


def test_a_pod_that_is_told_to_use_a_gpu_does_not_fall_back(built, tmp_path, network):
    spec = spec_of(built["gpu"])
    spec["containers"][0]["env"].append({"name": "CUDA_VISIBLE_DEVICES", "value": ""})
    with Container(spec, tmp_path, network) as daemon:
        daemon.expected_status = 1
        daemon.process.wait(PATIENCE_S)
        assert "cuda" in json.loads(daemon.log().splitlines()[-1])["message"].lower()


def test_the_autoscalers_metric_is_the_queues_depth_and_a_drain_empties_it(
    built, tmp_path, network
):
    objects = built["documented"]
    (metric,) = objects["HorizontalPodAutoscaler"]["spec"]["metrics"]
    adapter = SHIPPED / "components" / "autoscale" / "prometheus-adapter.yaml"
    (rule,) = yaml.safe_load(adapter.read_text())["rules"]["custom"]
    series = rule["seriesQuery"].split("{")[0]
    assert re.search(rule["name"]["matches"], series)
    assert rule["name"]["as"] == metric["pods"]["metric"]["name"]

    gate, spec = Gate(tmp_path), spec_of(objects)
    (container,) = spec["containers"]
    container["args"] += ["--device=cpu", *map(str, Gate.FLAGS)]
    mounts = {m["name"]: tmp_path / m["mountPath"][1:] for m in container["volumeMounts"]}
    for folder in mounts.values():
        folder.mkdir(parents=True)
    torch.jit.script(gate.model()).save(mounts["models"] / "gate.pt")
    scraped = objects["Deployment"]["spec"]["template"]["metadata"]["annotations"]

    def depth():
        reply = daemon.request("GET", scraped["prometheus.io/path"])  # with no token, as Prometheus
        return Metrics(reply.body.decode()).total(series)

    def post(value):
        return daemon.request("POST", "/infer?format=npz", number(value), BEARER).arrays()

    with Container(spec, tmp_path, network) as daemon, ThreadPoolExecutor(6) as pool:
        daemon.wait_until_ready()
        assert daemon.post(number(1)).status == 401 and depth() == 0
        gate.close()
        try:
            replies = [pool.submit(post, value) for value in range(1, 7)]
            gate.wait_for_arrival()
            wait_until(lambda: depth() == 5, "the queue to show")
            daemon.process.terminate()
            wait_until(lambda: not daemon.probe("readiness"), "the readiness probe to fail")
        finally:
            gate.open()
        assert [reply.result()["output0"].item() for reply in replies] == [1, 2, 3, 4, 5, 6]
        daemon.process.wait(PATIENCE_S)


CONFIG = """name: "other" backend: "pytorch" max_batch_size: 4
input { name: "x" data_type: TYPE_FP32 dims: [2] }
output { name: "output0" data_type: TYPE_FP32 dims: [2] }"""


@pytest.mark.parametrize(
    "files",
    [
        "model.pt",
        "best.torchscript",
        "1/model.pt config.pbtxt",
        "other/3/model.pt other/config.pbtxt",
        "keypoints/1/model.pt second/1/model.pt",
    ],
)
def test_kserve_finds_the_model_by_the_services_name(tmp_path, network, files):
    for path in (tmp_path / "mnt" / "models" / name for name in files.split()):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".pbtxt":
            path.write_text(CONFIG)
        else:
            torch.jit.script(Doubles()).save(path)
    name = SERVICE["metadata"]["name"]
    with Container(kserve_spec(), tmp_path, network) as daemon:
        daemon.wait_until_ready()
        assert daemon.request("GET", f"/v2/models/{name}/ready", headers=BEARER).json()["ready"]
        path = f"/v2/models/{name}/infer"
        body, headers = oip.encode(oip.in_json("x", np.float32([[1, 2]])))
        assert daemon.request("POST", path, body, headers).status == 401
        reply = daemon.request("POST", path, body, headers | BEARER).json()
        assert reply["model_name"] == name and reply["outputs"][0]["data"] == [2, 4]


@pytest.fixture(scope="module")
def schema(built):
    """The members and types of KServe's generated classes, read without importing its package."""
    classes = {}
    for file in (TOOLS / "sources" / "kserve" / "models").glob("v1*.py"):
        text = file.read_text()
        tables = re.findall(r"^    (openapi_types|attribute_map) = (\{.*?\})", text, re.M | re.S)
        found = SimpleNamespace(**{name: ast.literal_eval(table) for name, table in tables})
        members = {key: found.openapi_types[name] for name, key in found.attribute_map.items()}
        classes[re.search(r"^class (\w+)", text, re.M)[1]] = members
    return classes


def mistakes(schema, value, kind):
    """Kubernetes' own types are left to the API server."""
    if item := re.fullmatch(r"list\[(.*)\]", kind):
        return [found for each in value for found in mistakes(schema, each, item[1])]
    if kind in ("str", "int", "bool"):
        return [] if type(value).__name__ == kind else [value]
    if kind not in schema:
        return []
    unknown = [key for key in value if key not in schema[kind]]
    known = (mistakes(schema, value[key], schema[kind][key]) for key in value.keys() - unknown)
    return unknown + [found for each in known for found in each]


def test_kserves_objects_fit_its_schema(schema):
    assert {"V1alpha1ServingRuntime", "V1beta1InferenceService"} <= schema.keys()
    assert mistakes(schema, RUNTIME, "V1alpha1ServingRuntime") == []
    assert mistakes(schema, SERVICE, "V1beta1InferenceService") == []
    misspelt = json.loads(json.dumps(SERVICE).replace("storageUri", "storageURI"))
    assert mistakes(schema, misspelt, "V1beta1InferenceService") == ["storageURI"]
    model = SERVICE["spec"]["predictor"]["model"]
    assert model["runtime"] == RUNTIME["metadata"]["name"]
    assert model["modelFormat"] in RUNTIME["spec"]["supportedModelFormats"]
    assert model["protocolVersion"] in RUNTIME["spec"]["protocolVersions"]
