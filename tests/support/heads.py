"""What the heads do, in eager PyTorch, and models with known outputs to put them on.

Nothing here comes from the daemon or the package.
"""

import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F

from support.pictures import encode

OBJECTS_HEAD = {"type": "boxes", "layout": "torchvision"}
# A square that stands on a corner, and reaches 50 pixels from its centre.
DIAMOND = torch.tensor([[120, 90, 50 * 2**0.5, 50 * 2**0.5, 0.9, 0, torch.pi / 4]])
DIAMOND_HEAD = {"type": "boxes", "layout": "end_to_end", "task": "obb"}


class Constant(nn.Module):
    """Returns the same two tensors for every image."""

    def __init__(self, first, second=None):
        super().__init__()
        self.register_buffer("first", first)
        self.register_buffer("second", torch.zeros(1) if second is None else second)

    def forward(self, x):
        return torch.stack([self.first] * x.size(0)), torch.stack([self.second] * x.size(0))


class Objects(nn.Module):
    """What torchvision's detectors might find in any 240x160 image: a disc and a ring."""

    def __init__(self):
        super().__init__()
        y, x = torch.meshgrid(torch.arange(160), torch.arange(240), indexing="ij")
        disc, ring = ((x - at) ** 2 + (y - 80) ** 2 for at in (60, 180))
        masks = torch.stack([disc < 30**2, (ring < 40**2) & (ring > 20**2)])
        self.register_buffer("masks", masks[:, None].float())
        self.register_buffer("boxes", torch.tensor([[20, 40, 100, 120], [130, 30, 230, 130.0]]))
        self.register_buffer("points", torch.tensor([[[28, 112, 1]], [[180, 80, 1.0]]]))

    def forward(self, x):
        scores, labels = torch.tensor([0.9, 0.8]) + 0 * x.mean(), torch.tensor([1, 2])
        return self.boxes[None], labels[None], scores[None], self.masks[None], self.points[None]


def on_its_side(image):
    """A file that is this image only once its EXIF orientation is applied."""
    exif = Image.Exif()
    exif[0x0112] = 6
    return encode(image.transpose(Image.Transpose.ROTATE_90), exif=exif)


def corners(boxes):
    centre, size = boxes[:, :2], boxes[:, 2:4]
    return torch.cat([centre - size / 2, centre + size / 2], 1)


def batched_nms(boxes, scores, classes, iou):
    """The greedy rule that torchvision documents, with ties in the order given."""
    area = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    order, kept = scores.argsort(descending=True, stable=True), []
    while len(order):
        best, order = order[0], order[1:]
        kept.append(best.item())
        low = torch.maximum(boxes[best, :2], boxes[order, :2])
        high = torch.minimum(boxes[best, 2:], boxes[order, 2:])
        shared = (high - low).clamp(min=0).prod(1)
        covered = (shared / (area[best] + area[order] - shared)).double() > iou
        order = order[~(covered & (classes[order] == classes[best]))]
    return torch.tensor(kept, dtype=torch.long)


def choose(boxes, scores, classes, threshold, iou, top_k=300, per_class=True):
    passed = scores > threshold
    boxes, scores, classes = corners(boxes[passed]), scores[passed], classes[passed]
    kept = batched_nms(boxes, scores, classes * per_class, iou)[:top_k]
    return {"boxes": boxes[kept], "scores": scores[kept], "indices": classes[kept]}


def yolov8(predictions, threshold=0.25, iou=0.45, **options):
    """In the pixels of the model's input."""
    return choose(predictions[:4].T, *predictions[4:].max(0), threshold, iou, **options)


def yolov5(predictions, **options):
    scores = predictions[:, 5:] * predictions[:, 4:5]
    return yolov8(torch.cat([predictions[:, :4], scores], 1).T, **options)


def detr(logits, boxes, threshold=0.5, iou=1, **options):
    """In fractions of the model's input."""
    return choose(boxes, *logits.softmax(1)[:, :-1].max(1), threshold, iou, **options)


def sigmoid_detr(logits, boxes, threshold=0.5, iou=1, **options):
    queries, classes = logits.shape
    every_box = boxes.repeat_interleave(classes, 0)
    every_class = torch.arange(classes).repeat(queries)
    return choose(every_box, logits.sigmoid().flatten(), every_class, threshold, iou, **options)


def enlarge(logits, width, height):
    return F.interpolate(logits[None], (height, width), mode="bilinear", align_corners=False)[0]
