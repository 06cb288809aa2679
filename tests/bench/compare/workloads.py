"""What the benchmark runs: each model's file, the body that is posted, and the right answer."""

import contextlib
import dataclasses
import functools
import io
import json
import subprocess
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import ImageOps

import saccade
from bench.compare import networks, zoo
from bench.threads import small_network
from models.alike import Alike
from saccade.superpoint.layouts import read_network
from support.daemon import BUILTIN_FILE, npy
from support.keypoints import SAMPLING, agreement, extract, gray_tensor
from support.pictures import DATA, decode, encode, scene
from support.published_layouts import reference_forward
from support.superpoint import export_random

RESNET = "timm/resnet18.a1_in1k"
SIZES = ((640, 480), (963, 605), (1600, 1200))
TOLERANCE = 1e-3  # Of an output's largest value. bfloat16 would not pass.


def named(outputs):
    return outputs if isinstance(outputs, dict) else {"output0": outputs}


def assert_close(found, expected):
    for name, wanted in expected.items():
        assert found[name].shape == wanted.shape, (name, found[name].shape, wanted.shape)
        error = np.abs(found[name] - wanted).max() / np.abs(wanted).max()
        assert error <= TOLERANCE, f"{name} is off by {error:.2g} of its largest value"


def detections(predictions, side):
    """From YOLOv8's layout in a square letterbox, by torchvision's operators."""
    from torchvision import ops

    scores, indices = predictions[4:].max(0)
    boxes = ops.box_convert(predictions[:4].T, "cxcywh", "xyxy")
    passed = (scores > zoo.BOX_THRESHOLD).nonzero()[:, 0]
    kept = passed[ops.batched_nms(boxes[passed], scores[passed], indices[passed], zoo.BOX_IOU)]
    width, height = zoo.CAMERA_SIZE
    boxes = boxes * width / side - torch.tensor([0, 1, 0, 1]) * (width - height) / 2
    boxes = ops.clip_boxes_to_image(boxes, (height, width))
    found = {"boxes": boxes, "scores": scores, "indices": indices}
    return {name: tensor[kept].numpy() for name, tensor in found.items()}


@dataclasses.dataclass
class Workload:
    path: Path
    body: bytes
    module: Callable  # the eager network
    prepare: Callable  # from the body to the network's input
    recipe: dict  # the same steps, and the head, for bench.peers.pipeline
    reply_format: str
    reference: Callable | None = None  # gives the right answer, if `module` is not independent

    @functools.cached_property
    def input(self):
        return self.prepare(self.body).contiguous()

    @functools.cached_property
    @torch.no_grad()
    def dense(self):
        return named((self.reference or self.module)(self.input))

    @functools.cached_property
    def answer(self):
        return self.finish(self.dense)

    def finish(self, dense):
        """The head, in PyTorch's operators."""
        if self.recipe["head"] == "keypoints":
            return extract(dense, self.recipe["sampling"])
        if self.recipe["head"] == "classes":
            scores, indices = next(iter(dense.values()))[0].softmax(0).topk(5)
            return {"indices": indices.numpy(), "scores": scores.numpy()}
        if self.recipe["head"] == "embedding":
            return {"embedding": torch.nn.functional.normalize(dense["output0"])[0].numpy()}
        if self.recipe["head"] == "boxes":
            return detections(dense["output0"][0], self.input.shape[3])
        return {name: tensor[0].numpy() for name, tensor in dense.items()}

    def check(self, found):
        if self.recipe["head"] == "keypoints":
            assert (result := agreement(found, self.answer)).holds(), result
            return
        if "indices" in self.answer:
            assert list(found["indices"]) == list(self.answer["indices"]), found["indices"]
        assert_close(found, self.answer)

    def check_dense(self, batches):
        """The bare network's outputs, in order, for a batch of copies of the input."""
        for batch, (name, wanted) in zip(batches, self.dense.items(), strict=True):
            for item in batch:
                assert_close({name: item}, {name: wanted[0].numpy()})

    @functools.cached_property
    def onnx(self):
        """A file for the input's own size, and any batch size."""
        size = "x".join(map(str, self.input.shape[1:]))
        path = self.path.with_name(f"{self.path.stem}-{size}.onnx")
        names = {"input_names": ["input"], "output_names": list(self.dense)}
        axes = {name: {0: "batch"} for name in ("input", *self.dense)}
        torch.onnx.export(
            self.module, (self.input,), path, dynamic_axes=axes, dynamo=False, **names
        )
        return path


class FromZoo(Workload):
    """One format of a model in the zoo, with the input and the answer that its export saved."""

    def __init__(self, name, suffix):
        path, head = zoo.FOLDER / f"{name}.{suffix}", zoo.MODELS[name].head
        body = path.with_suffix(".jpg").read_bytes()
        reply_format = "safetensors" if head == "raw" else "json"
        super().__init__(path, body, None, None, {"head": head}, reply_format)
        with np.load(path.with_suffix(".npz")) as saved:
            self.input = torch.from_numpy(saved["input"])
            self.dense = {"output0": torch.from_numpy(saved["output0"])}
        self.onnx = path.with_suffix(".onnx")


def photo(width, height):
    photos = sorted((DATA / "photos").glob("*.jpg"))
    image = decode(photos[0].read_bytes()) if photos else scene(640, 480)
    return encode(ImageOps.fit(image.convert("RGB"), (width, height)), "JPEG", quality=90)


def gray(jpeg):
    return gray_tensor(decode(jpeg))


def rgb(jpeg):
    return torch.from_numpy(np.array(decode(jpeg))).permute(2, 0, 1)[None].contiguous() / 255


def array(body):
    return torch.from_numpy(np.load(io.BytesIO(body)))[None]


def manifest_of(path):
    with zipfile.ZipFile(path) as archive:
        name = next(name for name in archive.namelist() if name.endswith("extra/saccade.json"))
        return json.loads(archive.read(name))


class Workloads:
    """Each is exported into the folder when it is first asked for."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder

    def _exported(self, name, network, body, prepare, recipe, reply_format, manifest=None):
        path = self.folder / f"{name}.pt"
        # An image of any size will do, and the exporter's many trials are quicker on a small one.
        example = prepare(photo(128, 96) if prepare is rgb else body)
        saccade.export(network.eval(), path, example, manifest=manifest)
        return Workload(path, body, network, prepare, recipe, reply_format)

    def _superpoint(self, layout):
        with contextlib.redirect_stdout(io.StringIO()):
            path, weights = export_random(layout, self.folder)
        path.with_suffix(".pth").unlink()
        recipe = {"input": "gray", "head": "keypoints", "sampling": SAMPLING[layout]}
        network = read_network(weights)[0].eval()
        reference = functools.partial(reference_forward, layout, weights)
        return Workload(path, photo(*SIZES[0]), network, gray, recipe, "npz", reference)

    @functools.cached_property
    def magic_leap(self):
        return self._superpoint("magic_leap")

    @functools.cached_property
    def pautrat(self):
        return self._superpoint("pautrat")

    @functools.cached_property
    def built_in(self):
        path = self.folder / BUILTIN_FILE.name
        path.write_bytes(BUILTIN_FILE.read_bytes())
        sampling = manifest_of(path)["head"]["sampling"]
        recipe = {"input": "gray", "head": "keypoints", "sampling": sampling}
        return Workload(path, photo(*SIZES[0]), networks.eager_copy(path), gray, recipe, "npz")

    @functools.cached_property
    def resnet18(self):
        import timm
        from timm.data import create_transform, resolve_data_config

        path = self.folder / "resnet18.pt"
        command = [sys.executable, "-m", "saccade", "export", "timm", RESNET, "-o", path]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        network = timm.create_model(f"hf-hub:{RESNET}", pretrained=True).eval()
        recipe = manifest_of(path)["input"] | {"input": "crop", "head": "classes"}
        transform = create_transform(**resolve_data_config(model=network))

        def prepare(jpeg):
            return transform(decode(jpeg))[None]

        return Workload(path, photo(224, 224), network, prepare, recipe, "json")

    @functools.cached_property
    def alike(self):
        torch.manual_seed(0)
        weights = DATA / "weights" / "alike-t.pth"
        if weights.exists():
            network = Alike(torch.load(weights, map_location="cpu"))
        else:
            network = networks.seeded_alike()
        recipe, manifest = {"input": "rgb", "head": "raw"}, {"input": {"multiple_of": 32}}
        body = photo(640, 480)
        return self._exported("alike", network, body, rgb, recipe, "safetensors", manifest)

    def _on_array(self, name, network, shape):
        body = npy(np.random.default_rng(0).random(shape, np.float32))
        return self._exported(name, network, body, array, {"input": "npy", "head": "raw"}, "json")

    @functools.cached_property
    def small_cnn(self):
        return self._on_array("small_cnn", small_network(), (2, 128, 128))

    @functools.cached_property
    def nothing(self):
        return self._on_array("nothing", networks.Nothing(), 4)

    def save_all(self):
        for name in ("magic_leap", "pautrat", "resnet18", "small_cnn", "nothing", "alike"):
            workload = getattr(self, name)
            body = workload.path.with_suffix(".npy" if workload.prepare is array else ".jpg")
            body.write_bytes(workload.body)
            print(f"{workload.path}: post {body.name}, with format={workload.reply_format}")
        for width, height in SIZES[1:]:
            (self.folder / f"{width}x{height}.jpg").write_bytes(photo(width, height))
