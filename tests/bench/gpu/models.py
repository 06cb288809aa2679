"""The two models, with seeded weights: each one's file, its eager equal, and its right answer."""

import contextlib
import copy
import functools
import io
import json

import numpy as np
import torch
from PIL import Image

from bench.peers.pipeline import centre_crop
from bench.subject import Network
from models.weights import calibrated
from support.keypoints import agreement, extract
from support.networks import resnet50
from support.pictures import decode
from support.published_layouts import FULL
from support.superpoint import NARROW, export_random


def save(module, path, manifest):
    torch.jit.save(module, path, {"saccade.json": json.dumps({"format": 1} | manifest)})
    return path


def placed(tensor, device, dtype):
    """cuDNN is faster with channels last in float16, and slower in float32."""
    last = dtype == torch.float16 and tensor.dim() == 4
    layout = torch.channels_last if last else torch.contiguous_format
    return tensor.to(device, non_blocking=True).to(dtype, memory_format=layout)


class Model:
    """A subclass gives `pixels`, from a JPEG, and `eager`, from a batch of those to the answers."""

    def __init__(self):
        self.expected = functools.cache(self._expected)

    def _expected(self, jpeg):
        return self.eager("cpu", torch.float32)(self.pixels(jpeg)[None])[0]


class SuperPoint(Model):
    name = "superpoint"
    error = "{:.1%} of keypoints differ"

    def __init__(self, folder, scale):
        super().__init__()
        with contextlib.redirect_stdout(io.StringIO()):
            path, self.weights = export_random(
                "magic_leap", folder, NARROW if scale.miniature else FULL
            )
        self.path = path.rename(path.with_stem(self.name))
        self.max_side = 1600 // scale.shrink
        self.query = {"max_side": self.max_side} if scale.miniature else {}

    def reduction(self, image):
        return max(1, max(image.size) / self.max_side)

    def pixels(self, jpeg):
        image = decode(jpeg).convert("L")
        size = [round(side / self.reduction(image)) for side in image.size]
        return torch.from_numpy(np.array(image.resize(size, Image.Resampling.BILINEAR)))[None]

    def eager(self, device, dtype):
        network = Network({name: placed(x, device, dtype) for name, x in self.weights.items()})

        @torch.inference_mode()
        def run(batch):
            logits, descriptors = (
                x.float().split(1) for x in network(placed(batch, device, dtype) / 255)
            )
            return [
                extract({"logits": a, "descriptors": b}, "magic_leap")
                for a, b in zip(logits, descriptors, strict=True)
            ]

        return run

    def from_reply(self, arrays, jpeg):
        """In the coordinates of the network's input, as `eager` gives them."""
        found = {name: array.astype(np.float32) for name, array in arrays.items()}
        points = (found["keypoints"] + 0.5) / self.reduction(decode(jpeg)) - 0.5
        return found | {"keypoints": points}

    def check(self, found, jpeg, dtype):
        """Returns the share of keypoints that differ."""
        result = agreement(found, self.expected(jpeg))
        # cuDNN's own float16 keeps 98.6% of the points on an H200.
        near = result.identical >= 0.95 and result.score_error <= 0.02 and result.cosine >= 0.999
        assert near if dtype == torch.float16 else result.holds(), result
        return 1 - result.identical


class ResNet50(Model):
    name = "resnet50"
    error = "the five best classes' scores differ by {:.1%}"
    TOP = 5
    MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

    def __init__(self, folder, scale, jpegs):
        super().__init__()
        side, self.query = 224 // scale.shrink, {}
        self.recipe = {"resize": "crop", "short_side": 256 // scale.shrink, "filter": "bilinear"}
        self.recipe |= {"width": side, "height": side, "mean": self.MEAN, "std": self.STD}
        torch.manual_seed(0)
        batch = self.normalizer("cpu", torch.float32)(torch.stack([*map(self.pixels, jpegs)]))
        network = resnet50(8, (1, 1, 1, 1)) if scale.miniature else resnet50()
        self.network = self.centred(calibrated(network, batch), batch)
        manifest = {"input": self.recipe, "head": {"type": "classes"}}
        traced = torch.jit.trace(self.network, batch[:1], check_trace=False)
        self.path = save(traced, folder / f"{self.name}.pt", manifest)

    @staticmethod
    @torch.no_grad()
    def centred(network, batch):
        """Seeded weights give every image the same classes, until their mean logits are removed."""
        last = network[-1]
        logits = network(batch)
        mean = logits.mean(0)
        gain = 1 / (logits - mean).std()
        last.weight.mul_(gain)
        last.bias.sub_(mean).mul_(gain)
        return network

    def pixels(self, jpeg):
        return torch.from_numpy(centre_crop(decode(jpeg), self.recipe).copy()).permute(2, 0, 1)

    def normalizer(self, device, dtype):
        mean, std = (
            255 * torch.tensor(values, device=device, dtype=dtype)[:, None, None]
            for values in (self.MEAN, self.STD)
        )
        return lambda batch: (placed(batch, device, dtype) - mean) / std

    def eager(self, device, dtype):
        network, normalize = copy.deepcopy(self.network), self.normalizer(device, dtype)
        for tensor in (*network.parameters(), *network.buffers()):
            tensor.data = placed(tensor.data, device, dtype)
        # The right answer has every class, so that any can be looked up.
        count = 1000 if device == "cpu" else self.TOP

        @torch.inference_mode()
        def run(batch):
            best = network(normalize(batch)).float().softmax(1).topk(count)
            pairs = zip(best.indices.cpu().numpy(), best.values.cpu().numpy(), strict=True)
            return [{"indices": indices, "scores": scores} for indices, scores in pairs]

        return run

    def from_reply(self, arrays, jpeg):
        return arrays

    def check(self, found, jpeg, dtype):
        """Only classes that all but tie may change places. Returns the scores' relative error."""
        expected = self.expected(jpeg)
        indices, scores = (found[name][: self.TOP] for name in ("indices", "scores"))
        assert len(set(indices)) == self.TOP, indices
        of_those = expected["scores"][np.argsort(expected["indices"])[indices]]
        error = np.abs(scores / [of_those, expected["scores"][: self.TOP]] - 1).max()
        assert error <= (0.1 if dtype == torch.float16 else 0.03), (indices, error)
        return error
