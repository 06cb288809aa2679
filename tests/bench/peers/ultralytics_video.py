"""Ultralytics, in processes of its own, since importing it changes the number of threads.

usage: ultralytics_video.py export FOLDER IMAGE
       ultralytics_video.py predict MODEL CLIP [float32]

`predict` prints seconds and boxes for each line of input.
"""

import json
import os
import sys
import time
from pathlib import Path

os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
os.environ["YOLO_CONFIG_DIR"] = sys.prefix

import numpy as np
import openvino
import torch
from PIL import Image
from ultralytics import YOLO

from models.weights import reseeded

SIZE = [384, 640]  # what its predict makes of 720p, and the least work for its exports too
THRESHOLD, IOU, CANDIDATE_BOXES = 0.25, 0.7, 100


@torch.no_grad()
def export(folder, image):
    torch.manual_seed(0)
    pixels = torch.tensor(np.array(Image.open(image).resize(SIZE[::-1])))
    frame = pixels.permute(2, 0, 1)[None] / 255
    model = YOLO("yolo11n.yaml")
    network = reseeded(model.model, torch.cat([frame, frame.flip(2), frame.flip(3)])).eval()
    best = network(frame)[0][0, 4:].amax(0).logit().topk(CANDIDATE_BOXES).values[-1]
    for branch in network.model[-1].cv3:
        branch[-1].bias += torch.tensor(THRESHOLD).logit() - best
    path = Path(folder, "yolo11n.pt")
    torch.save({"model": network, "train_args": {"task": "detect"}}, path)
    YOLO(path).export(format="onnx", imgsz=SIZE, simplify=False)  # Its engine does that again.
    for kind in ("openvino", "torchscript"):
        YOLO(path).export(format=kind, imgsz=SIZE)


def hold_openvino_to(precision):
    """By itself it takes bfloat16 where the processor has it."""

    class Core(openvino.Core):
        def __init__(self):
            super().__init__()
            self.set_property("CPU", {"INFERENCE_PRECISION_HINT": precision})

    openvino.Core = Core


def predict(path, clip, precision=None):
    if precision == "float32":
        hold_openvino_to(openvino.Type.f32)
    model = YOLO(path, task="detect")
    for _ in sys.stdin:
        began_s = time.perf_counter()
        results = model.predict(clip, stream=True, imgsz=SIZE, conf=THRESHOLD, iou=IOU)
        boxes = [len(result.boxes) for result in results]
        print(json.dumps([time.perf_counter() - began_s, boxes]), flush=True)


if __name__ == "__main__":
    {"export": export, "predict": predict}[sys.argv[1]](*sys.argv[2:])
