"""examples/ and its README, run by Rscript against real daemons."""

import contextlib
import json
import os
import re
import subprocess

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from e2e.checks import save
from support import keypoints
from support.daemon import BUILTIN_FILE, PATIENCE_S, REPOSITORY, Daemon, npy, npz, wait_until
from support.gate import Gate, number, verify
from support.heads import OBJECTS_HEAD, Constant, Objects
from support.pictures import as_given, scene
from support.streams import tar
from support.tls import SecureDaemon

TOKEN = "a-token-for-the-tests-of-r"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}
LABELS = ["cat", "Größe {1}", "鳥"]
LOGITS = torch.tensor([1.0, 3.0, 2.0])

# Starting R takes longer than most tests, so one process evaluates each file that it is told of.
# It answers with the value's parts as R itself sees them, or with the first error or warning.
EVALUATOR = r"""
source("examples/saccade.R")
describe <- function(x) {
  if (is.list(x)) return(list(parts = lapply(x, describe)))
  values <- if (is.double(x)) sprintf("%a", x) else as.vector(x)
  list(type = jsonlite::unbox(typeof(x)), dim = dim(as.array(x)), values = values)
}
requests <- file("stdin", "r")
while (length(path <- readLines(requests, 1))) {
  complain <- \(condition) list(complaint = conditionMessage(condition), class = class(condition))
  answer <- tryCatch(describe(source(path)$value), error = complain, warning = complain)
  cat(jsonlite::toJSON(answer), "\n", sep = "")
  flush(stdout())
}
"""


class Complaint(Exception):
    """An error or a warning, with its classes."""


def from_r(answer):
    if "complaint" in answer:
        raise Complaint(" ".join(answer["complaint"][0].split() + answer["class"]))
    if "parts" in answer:
        return {name: from_r(part) for name, part in answer["parts"].items()}
    values = answer["values"]
    if answer["type"] == "double":
        values = list(map(float.fromhex, values))
    types = {"double": np.float64, "integer": np.int32, "logical": bool, "character": str}
    return np.array(values, types[answer["type"]]).reshape(answer["dim"], order="F")


def rscript(*arguments, **options):
    variables = os.environ | {"LC_ALL": "C.UTF-8", "no_proxy": "*", "NO_COLOR": "1"}
    command = ["Rscript", "--vanilla", *map(str, arguments)]
    return subprocess.Popen(command, env=variables, text=True, stdout=subprocess.PIPE, **options)


class Session:
    def __init__(self, process, folder):
        self.process, self.file = process, folder / "code.R"

    def start(self, code):
        self.file.write_text(code)
        print(self.file, file=self.process.stdin, flush=True)

    def finish(self):
        return from_r(json.loads(self.process.stdout.readline()))

    def __call__(self, code):
        self.start(code)
        return self.finish()


class Types(torch.nn.Module):
    def forward(self, x):
        return {
            "bool": x > 0,
            "uint8": x.clamp(0, 255).to(torch.uint8),
            "int8": x.clamp(-128, 127).to(torch.int8),
            "int16": x.clamp(-32768, 32767).to(torch.int16),
            "int32": x.clamp(-2147483648, 2147483647).to(torch.int32),
            "float32": x.float() / 7,
            "float64": x.double() / 7,
            "größe": x.flatten(1).amin(1),
            "labels": x.clamp(0, 255).to(torch.uint8),
            "int64": x,
        }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("r")
    (folder / "examples").symlink_to(REPOSITORY / "examples")
    scene(160, 120).save(folder / "photo.jpg")
    return folder


@pytest.fixture(scope="module")
def gate(folder):
    return Gate(folder)


@pytest.fixture(scope="module")
def daemon(folder, gate):
    (folder / "tokens").write_text(TOKEN)
    identity = torch.nn.Identity()
    models = [
        BUILTIN_FILE,
        save(identity, folder / "identity.pt"),
        save(identity, folder / "rgb.pt", {"input": {"color": "rgb"}}),
        save(Types(), folder / "types.pt"),
        save(Constant(LOGITS), folder / "pets.pt", {"head": {"type": "classes", "labels": LABELS}}),
        save(Objects(), folder / "objects.pt", {"head": OBJECTS_HEAD}),
        save(gate.model(), folder / "gated.pt"),
    ]
    flags = ["--token-file", folder / "tokens", "--max-queue", 1, *Gate.FLAGS]
    with Daemon(*models, *flags) as daemon:
        verify(daemon, "gated", headers=AUTHORIZED)
        yield daemon


@pytest.fixture(scope="module")
def r(folder, daemon):
    """Evaluates R, in which ask(FUNCTION, INPUT, MODEL, ...) reaches the daemon."""
    (folder / "evaluator.R").write_text(EVALUATOR)
    with rscript("evaluator.R", cwd=folder, stdin=subprocess.PIPE) as process:
        session = Session(process, folder)
        session(f"""
            ask <- \\(send, input, model = "superpoint-slim", ...) {{
              send(input, model = model, ..., url = "{daemon.url}/", token = "{TOKEN}")
            }}
            TRUE""")
        yield session


def infer(daemon, body, query):
    return daemon.request("POST", f"/infer?format=npz&{query}", body, AUTHORIZED).arrays()


def assert_same(found, expected):
    assert found.shape == np.shape(expected)
    np.testing.assert_array_equal(found, expected)


def test_keypoints_and_descriptors_are_eager_pytorchs(r, folder):
    with torch.no_grad():
        dense = torch.jit.load(BUILTIN_FILE)(
            keypoints.gray_tensor(Image.open(folder / "photo.jpg"))
        )
    expected = keypoints.extract(dense, "half_pixel", threshold=0.000015, nms_radius=2)
    # R prints such numbers with an exponent, and with a decimal comma if told to.
    found = r("""
        old <- options(OutDec = ",")
        features <- ask(saccade_image, "photo.jpg", max_side = NULL, timeout_ms = 100000 * 10,
                        max_keypoints = 100000L, threshold = 0.000015, nms_radius = 2)
        options(old)
        features""")
    assert len(expected["keypoints"]) > 100 and keypoints.agreement(found, expected).holds()


@pytest.mark.parametrize(("name", "value", "count"), [("threshold", 1, 0), ("max_keypoints", 1, 1)])
def test_one_keypoint_or_none_is_still_a_matrix(r, daemon, folder, name, value, count):
    found = r(f"""
        features <- ask(saccade_image, "photo.jpg", {name} = {value})
        pdf(NULL); saccade_plot(jpeg::readJPEG("photo.jpg"), features); dev.off()
        features""")
    query = f"model=superpoint-slim&{name}={value}"
    expected = infer(daemon, (folder / "photo.jpg").read_bytes(), query)
    assert found["keypoints"].shape == (count, 2) and found.keys() == expected.keys()
    for output in expected:
        assert_same(found[output], expected[output])


def test_images_and_features_match_as_in_a_plain_request(r, daemon, folder):
    Image.open(folder / "photo.jpg").crop((16, 8, 160, 120)).save(folder / "crop.png")
    files = tar([(folder / name).read_bytes() for name in ("photo.jpg", "crop.png")])
    expected = daemon.request("POST", "/match?format=npz&ratio=0.8", files, AUTHORIZED).arrays()
    assert len(expected["matches"]) > 10
    r('photo <- ask(saccade_image, "photo.jpg"); TRUE')
    for first in ('"photo.jpg"', "photo", 'photo[c("keypoints", "descriptors")]'):
        found = r(f'ask(saccade_match, {first}, second = png::readPNG("crop.png"), ratio = 0.8)')
        assert_same(found["matches"], expected["matches"] + 1)
        assert_same(found["keypoints0"], expected["keypoints0"])
    other = 'structure(photo, digest = "0123456789abcdef")'
    with pytest.raises(Complaint, match="0123456789abcdef"):
        r(f"ask(saccade_match, photo, second = {other})")
    none = r('ask(saccade_match, ask(saccade_image, "crop.png", threshold = 1), second = photo)')
    assert none["matches"].shape == (0, 2)


def test_the_replys_other_fields_are_attributes(r, daemon):
    found = r('attributes(ask(saccade_image, "photo.jpg", outputs = c("scores", "keypoints")))')
    models = daemon.request("GET", "/models", None, AUTHORIZED).json()["models"]
    digest = next(model["digest"] for model in models if model["name"] == "superpoint-slim")
    assert set(found["names"]) == {"scores", "keypoints"} and found["digest"] == digest
    assert found["image"] == {"width": 160, "height": 120, "orientation": 1}


def counting(*shape):
    return np.arange(1, np.prod(shape) + 1).reshape(shape, order="F")


ARRAYS = {
    "array(1:24 / 7, 2:4)": counting(2, 3, 4) / 7,
    "array(1:120, 2:5)": counting(2, 3, 4, 5).astype(np.int32),
    "matrix(1:6 %% 3 == 1, 2)": counting(2, 3) % 3 == 1,
    "matrix(as.raw(250:255), 2)": (counting(2, 3) + 249).astype(np.uint8),
    "c(a = 1.5, b = NA, c = -Inf)": np.array([1.5, np.nan, -np.inf]),
    "matrix(0, 0, 3)": np.zeros((0, 3)),
    "matrix(1:100000, 1)": counting(1, 100000).astype(np.int32),
}


@pytest.mark.parametrize("code", ARRAYS)
def test_an_array_means_the_same_to_numpy_and_to_the_model(r, folder, code):
    expected = ARRAYS[code]
    found = r(f'writeBin(as_npy({code}), "sent.npy"); ask(saccade_array, {code}, "identity")')
    np.testing.assert_array_equal(np.load(folder / "sent.npy"), expected, strict=True)
    assert_same(found["output0"], expected.astype(np.float32))


@pytest.mark.parametrize("mode", ["1", "L", "LA", "RGB", "RGBA", "P"])
def test_the_pixels_of_any_png_reach_the_model_as_pillow_reads_them(r, folder, mode):
    image = scene(31, 20).convert(mode)
    if "A" in mode:
        image.putalpha(scene(31, 20, seed=1).convert("L"))
    image.save(folder / "image.png")
    found = r('ask(saccade_image, png::readPNG("image.png"), "rgb")')
    assert_same(found["output0"], as_given(image, "rgb"))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("matrix(1:20 * 12L, 4)", counting(4, 5) * 12 / 255),
        ("matrix(as.raw(1:20), 4)", counting(4, 5) / 255),
        ("matrix(1:20 > 6, 4)", counting(4, 5) > 6),
        ("array(1:20 / 65535, c(4, 5, 1))", counting(4, 5) / 65535),
    ],
)
def test_pixels_of_other_types_keep_their_brightness(r, code, expected):
    found = r(f'ask(saccade_image, {code}, "rgb")')
    np.testing.assert_allclose(found["output0"], [expected] * 3, rtol=1e-6)


def test_outputs_of_every_type_are_exact(r, folder):
    edges = [2**bits + step for bits in (7, 8, 15, 16, 31, 32, 48) for step in (-1, 0)]
    sent = torch.tensor([[0, 2**53 - 1, *edges], [-1, 1 - 2**53, *(-edge for edge in edges)]])
    (folder / "wide.npz").write_bytes(npz(x=sent.numpy()))
    found = r('ask(saccade_post, readBin("wide.npz", "raw", 1e4), "types")')
    expected = Types()(sent[None])
    assert found.keys() == expected.keys() and found["bool"].dtype == bool
    for name, output in expected.items():
        assert_same(found[name], np.atleast_1d(output[0]))


def test_every_float16_is_read_exactly(r, folder):
    sent = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    (folder / "halves.npy").write_bytes(npy(sent))
    found = r('ask(saccade_post, readBin("halves.npy", "raw", 1e6), "identity", dtype = "float16")')
    np.testing.assert_array_equal(found["output0"], sent)


@pytest.mark.parametrize("dtype", ["uint16", "uint32", "uint64"])
def test_unsigned_outputs_stay_positive(r, folder, dtype):
    sent = np.array([0, min(np.iinfo(dtype).max, 2**53 - 1)], dtype)
    (folder / "wide.npy").write_bytes(npy(sent))
    found = r('ask(saccade_post, readBin("wide.npy", "raw", 1e4), "identity")')
    assert_same(found["output0"], sent)


def test_an_integer_that_a_double_cannot_hold_is_not_rounded_in_silence(r, folder):
    (folder / "wide.npy").write_bytes(npy(np.array([2**53 + 1])))
    with pytest.raises(Complaint, match=r"2\^53 are rounded .*warning"):
        r('ask(saccade_post, readBin("wide.npy", "raw", 1e4), "identity")')


@pytest.mark.parametrize(
    ("parameter", "count"), [("top_k=3", 3), ("top_k=1", 1), ("threshold=1", 0)]
)
def test_labels_are_text(r, parameter, count):
    found = r(f'ask(saccade_image, "photo.jpg", "pets", {parameter})')
    best = LOGITS.argsort(descending=True)[:count].tolist()
    assert found["indices"].tolist() == best
    assert found["labels"].tolist() == [LABELS[index] for index in best]


def test_a_mask_is_decoded(r):
    r('objects <- ask(saccade_image, array(0, c(160, 240, 3)), "objects"); TRUE')
    for index, mask in enumerate(Objects().masks[:, 0].numpy() > 0.5):
        assert_same(r(f"saccade_mask(objects, {index + 1})"), mask)


COMPLAINTS = {
    'ask(saccade_image, "photo.jpg", nms_radius = 65)': "from 0 to 64, not '65'.* httr2_http_400",
    'ask(saccade_image, "photo.jpg", "{a} & b=%")': r"\{a\} & b=%.* httr2_http_404",
    'ask(saccade_image, "evaluator.R")': "looks like text.* httr2_http_415",
    "ask(saccade_post, raw())": "the body is empty.* httr2_http_400",
    'ask(\\(..., token) saccade_image(...), "photo.jpg")': "Bearer.* httr2_http_401",
    'ask(\\(..., token) saccade_image(..., token = "x"), "photo.jpg")': "token.* httr2_http_401",
    'ask(saccade_image, "photo.jpg", "pets", 5)': "must be named",
    'ask(saccade_image, "photo.jpg", format = "png")': "leave out format",
    'ask(saccade_image, "absent.jpg")': "one file, not absent.jpg",
    'ask(saccade_image, c("photo.jpg", "photo.jpg"))': "one file, not photo.jpg, photo.jpg",
    'ask(saccade_image, jpeg::readJPEG("photo.jpg", native = TRUE))': "plain gray or RGB array",
    'ask(saccade_image, jpeg::readJPEG("cmyk.jpg"))': "plain gray or RGB array",
    'ask(saccade_image, jpeg::readJPEG("photo.jpg") * 255)': "doubles in 0..1",
    "ask(saccade_image, matrix(NA, 9, 9))": "with no NA",
    "ask(saccade_array, c(1L, NA))": "only doubles can hold NA",
    'ask(saccade_array, factor("a"))': "send plain doubles",
    "ask(saccade_array, list(a = 1))": "send plain doubles",
    'saccade_plot(matrix(0, 160, 120), ask(saccade_image, "photo.jpg"))': "another image's",
}


@pytest.mark.parametrize("code", COMPLAINTS)
def test_a_mistake_is_explained(r, folder, code):
    Image.new("CMYK", (16, 16)).save(folder / "cmyk.jpg")
    with pytest.raises(Complaint, match=COMPLAINTS[code]):
        r(code)


def test_a_503_is_retried_with_the_whole_body(r, daemon, folder, gate):
    (folder / "seven.npy").write_bytes(number(7))

    def refusals():
        metrics = daemon.request("GET", "/metrics", None, AUTHORIZED).body.decode()
        return sum(
            map(float, re.findall(r'^saccade_requests_total.*"queue_full".* (.*)', metrics, re.M))
        )

    with contextlib.closing(daemon.connect()) as blocker:
        gate.close()
        try:
            blocker.request("POST", "/infer?model=gated", number(1), AUTHORIZED)
            gate.wait_for_arrival()
            r.start(f'ask(saccade_image, "seven.npy", "gated", tries = {PATIENCE_S})')
            wait_until(refusals, "a refusal")
        finally:
            gate.open()
        assert blocker.getresponse().status == 200
    assert r.finish()["output0"].tolist() == [7]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_points_are_plotted_on_their_pixels_of_the_upright_image(r, folder, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    scene(64, 48).convert("L").save(folder / "turned.png", exif=exif)
    upright = np.array(ImageOps.exif_transpose(Image.open(folder / "turned.png")))
    zoom, (height, width) = 9, upright.shape
    found = r(f"""
        features <- ask(saccade_image, "turned.png")
        png("plot.png", {width * zoom}, {height * zoom})
        par(mar = c(0, 0, 0, 0))
        saccade_plot(png::readPNG("turned.png"), features, pch = 16, cex = 0.8)
        dev.off()
        features""")
    plot = np.array(Image.open(folder / "plot.png").convert("RGB")).astype(int)
    cells = plot.reshape(height, zoom, width, zoom, 3).swapaxes(1, 2)
    green = cells[..., 1] - cells[..., 0]
    marked = green.any((2, 3))
    points = {(x, y) for y, x in np.argwhere(marked)}
    assert len(points) > 5 and points == set(map(tuple, found["keypoints"]))
    for axis in (1, 2):
        profile = green[marked].sum(axis)
        np.testing.assert_allclose(profile @ range(zoom) / profile.sum(1), zoom // 2, atol=0.6)
    assert_same(cells[~marked][:, zoom // 2, zoom // 2, 0], upright[~marked])


@pytest.fixture(scope="module")
def builtin():
    with Daemon() as daemon:
        yield daemon


def run(folder, *arguments):
    with rscript(*arguments, cwd=folder) as process:
        output = process.communicate(timeout=PATIENCE_S)[0]
    assert process.returncode == 0, output
    return output


def test_the_script_plots_a_photograph(builtin, folder):
    output = run(folder, "examples/keypoints.R", "photo.jpg", "keypoints.png", builtin.url)
    expected = builtin.infer((folder / "photo.jpg").read_bytes(), max_keypoints=500)
    assert tuple(map(int, re.findall(r"\d+", output))) == expected["descriptors"].shape
    plot = np.array(Image.open(folder / "keypoints.png").convert("RGB"))
    x, y = expected["keypoints"].astype(int).T
    assert plot.shape == (120, 160, 3) and (plot[y, x] == (0, 255, 0)).all()


def test_the_manuals_examples_run(builtin, tmp_path, folder):
    def addressed(path):
        return path.read_text().replace("http://localhost:8000", builtin.url)

    (tmp_path / "examples").mkdir()
    (tmp_path / "examples" / "saccade.R").write_text(addressed(folder / "examples" / "saccade.R"))
    (tmp_path / "photo.jpg").symlink_to(folder / "photo.jpg")
    page = addressed(REPOSITORY / "examples" / "README.md")
    blocks = re.findall(r"^```r\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    (tmp_path / "page.R").write_text("\n".join(["options(warn = 2)", *blocks]))
    sentence = re.search(r"^• (.*)", page, re.MULTILINE)[1]
    assert sentence in run(tmp_path, "page.R")


def test_a_ca_file_makes_a_private_certificate_trusted(r, tmp_path):
    with SecureDaemon(tmp_path, save(torch.nn.Identity(), tmp_path / "identity.pt")) as secure:
        call = f'saccade_array(1:3, url = "{secure.url}", tries = 2'
        assert r(f'{call}, ca_file = "{secure.ca_file}")[[1]]').tolist() == [1, 2, 3]
        with pytest.raises(Complaint, match="certificate"):
            r(f"{call})")
