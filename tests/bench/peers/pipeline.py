"""From a request's body to a reply's: the work that every other server does around its engine."""

import io
import json

import numpy as np
from PIL import Image

from bench.peers import engines, keypoints


def centre_crop(image, recipe):
    scale = recipe["short_side"] / min(image.size)
    size = [int(side * scale + 1e-9) for side in image.size]
    width, height = recipe["width"], recipe["height"]
    left, top = round((size[0] - width) / 2), round((size[1] - height) / 2)
    image = image.resize(size, Image.Resampling[recipe["filter"].upper()])
    return np.asarray(image)[top : top + height, left : left + width]


def cropped(image, recipe):
    planes = centre_crop(image, recipe).transpose(2, 0, 1)
    mean, deviation = (255 * np.float32(recipe[key])[:, None, None] for key in ("mean", "std"))
    return (planes.astype(np.float32, order="C") - mean) / deviation


def prepare(body, recipe):
    if recipe["input"] == "npy":
        return np.load(io.BytesIO(body))
    image = Image.open(io.BytesIO(body))
    if recipe["input"] == "crop":
        return cropped(image, recipe)
    return np.asarray(image.convert("L"))[None] / np.float32(255)


def finish(outputs, settings):
    if settings.recipe["head"] == "keypoints":
        return keypoints.extract(*outputs, settings.recipe["sampling"])
    if settings.recipe["head"] == "classes":
        odds = np.exp(outputs[0] - outputs[0].max())
        indices = np.argsort(-odds)[:5]
        return {"indices": indices, "scores": odds[indices] / odds.sum()}
    return dict(zip(settings.outputs, outputs, strict=True))


def encode(result, reply_format):
    if reply_format == "json":
        return json.dumps({"outputs": {k: v.tolist() for k, v in result.items()}}).encode()
    file = io.BytesIO()
    np.savez(file, **result)
    return file.getvalue()


class Pipeline:
    """One worker's. Workers in one process may share an engine."""

    def __init__(self, settings, engine=None):
        self.settings = settings
        self.run = (engine or engines.load(settings))()

    def __call__(self, body):
        outputs = self.run(prepare(body, self.settings.recipe)[None])
        result = finish([output[0] for output in outputs], self.settings)
        return encode(result, self.settings.reply_format)
