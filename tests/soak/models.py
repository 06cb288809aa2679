"""The models that are served, and what eager PyTorch, Pillow and NumPy say that they answer."""

import io
import json
import warnings

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F

from soak import items
from support import keypoints
from support.daemon import BUILTIN_FILE
from support.pictures import as_given

warnings.filterwarnings("ignore", message=r".*torch\.jit\.")


def archive(module, **manifest):
    file = io.BytesIO()
    extra = {"saccade.json": json.dumps({"format": 1} | manifest)} if manifest else {}
    torch.jit.save(torch.jit.script(module.eval()), file, _extra_files=extra)
    return file.getvalue()


def assert_close(found, expected, tolerance=1e-3):
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    assert found.shape == expected.shape, f"the shape is {found.shape}, not {expected.shape}"
    error = np.abs(found - expected).max(initial=0)
    assert error <= tolerance, f"the answer is off by {error:.3g}"


def run(network, image, color):
    with torch.no_grad():
        return network(torch.from_numpy(as_given(image, color))[None])


class Model:
    """`check` raises unless the outputs are this model's for that item and those parameters."""

    formats = ("json", "npz", "safetensors")
    good_item = staticmethod(items.picture)
    bad_item = staticmethod(items.bad_file)

    def parameters(self, rng):
        return {}


class Filter(Model):
    """An image to an image of the same size. Each seed gives other answers."""

    formats = (*Model.formats, "png")
    outputs = "output0"

    def __init__(self, seed):
        torch.manual_seed(seed)
        layers = [nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 3, 3, padding=1)]
        self.network = nn.Sequential(*layers, nn.Sigmoid())
        nn.init.normal_(layers[-1].weight, std=0.3)
        self.file = archive(self.network)

    def check(self, item, query, outputs):
        expected = run(self.network, item.image, "rgb")[0]
        if query["format"] == "png":
            assert_close(outputs["png"], expected.permute(1, 2, 0) * 255, tolerance=1)
        else:
            assert_close(outputs["output0"], expected)


class Classifier(Model):
    """Every image is resized, so all of its items can share a batch."""

    SIDE, CLASSES = 32, 10
    outputs = "scores,indices"

    def __init__(self):
        torch.manual_seed(0)
        layers = [nn.Conv2d(3, 4, 4, stride=4), nn.Flatten(), nn.Linear(4 * 8 * 8, self.CLASSES)]
        self.network = nn.Sequential(*layers)
        nn.init.normal_(layers[-1].weight, std=0.3)
        size = {"resize": "stretch", "width": self.SIDE, "height": self.SIDE}
        self.file = archive(self.network, input=size, head={"type": "classes"})

    def parameters(self, rng):
        return {"top_k": rng.randint(1, self.CLASSES)}

    def check(self, item, query, outputs):
        small = item.image.resize((self.SIDE, self.SIDE), Image.BILINEAR)
        scores = run(self.network, small, "rgb")[0].softmax(0)
        assert_close(outputs["scores"], scores.topk(query["top_k"]).values)
        assert_close(outputs["scores"], scores.numpy()[outputs["indices"]])


class Blend(nn.Module):
    def forward(self, a, b) -> dict[str, torch.Tensor]:
        return {"mix": a + 2 * b, "peak": (a * b).amax(-1)}


class Blender(Model):
    """Named arrays in, named arrays out."""

    good_item = staticmethod(items.pair)
    outputs = "mix,peak"

    def __init__(self):
        self.file = archive(Blend())

    def bad_item(self, rng):
        return rng.choice([items.unlike_pair, items.bad_file])(rng)

    def check(self, item, query, outputs):
        a, b = item.arrays["a"], item.arrays["b"]
        assert_close(outputs["mix"], a + 2 * b)
        assert_close(outputs["peak"], (a * b).max(-1))


class SuperPoint(Model):
    """The built-in model."""

    outputs = "keypoints,scores,descriptors"

    def __init__(self):
        self.file = BUILTIN_FILE.read_bytes()
        self.network = torch.jit.load(io.BytesIO(self.file))

    def good_item(self, rng, size=None):
        return items.picture(rng, size, lossless=True)

    def parameters(self, rng):
        return {"max_keypoints": rng.choice([5, 40, 1024])}

    def check(self, item, query, outputs):
        with torch.jit.optimized_execution(False):
            dense = run(self.network, item.image, "gray")
        expected = keypoints.extract(dense, "half_pixel", query["max_keypoints"])["keypoints"]
        points = np.reshape(outputs["keypoints"], (-1, 2)).astype(int)
        # Rounding may turn a near tie either way, but whatever is reported must have its values.
        differing = {tuple(p) for p in points} ^ {tuple(p) for p in expected.astype(int)}
        assert len(differing) <= 4 + len(expected) // 50, f"{len(differing)} keypoints differ"
        scores = F.pixel_shuffle(dense["logits"].softmax(1)[:, :64], 8)[0, 0].numpy()
        assert_close(outputs["scores"], scores[points[:, 1], points[:, 0]])
        if len(points):
            sampled = keypoints.sample(dense["descriptors"], torch.tensor(points), "half_pixel")
            assert_close(outputs["descriptors"], sampled)
