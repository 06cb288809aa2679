"""A dozen ordinary models from unlike families, each in every format. seeded.py exports them."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# In the peers' environment, which is made anew when a library's version changes.
FOLDER = Path(sys.prefix) / "zoo"
FORMATS = {"pt": "TorchScript", "pt2": "torch.export", "onnx": "ONNX"}
LEAST, LEAST_MEAN = 1.05, 1.3  # times the speed of the faster bare engine
MOST_FORMAT_COST = 1.1  # times the time of the fastest format
BOX_THRESHOLD, BOX_IOU = 0.25, 0.7
CAMERA_SIZE = 1280, 720  # of a detector's JPEG. The others' are of the model's own size.
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


@dataclass(frozen=True)
class Model:
    title: str
    architecture: str  # in its library
    target: float = LEAST
    head: str = "classes"
    side: int = 224
    target_to_onnx_runtime: float | None = None

    @property
    def manifest(self):
        size = {"width": self.side, "height": self.side}
        crop = {"resize": "crop", "short_side": 256, "filter": "bicubic", **IMAGENET}
        boxes = {"layout": "yolov8", "threshold": BOX_THRESHOLD, "iou": BOX_IOU}
        keys, head = {
            "boxes": ({"resize": "letterbox", "fill": 114, "filter": "opencv"}, boxes),
            "raw": ({"resize": "stretch"}, {}),
        }.get(self.head, (crop, {}))
        return {"format": 1, "input": keys | size, "head": {"type": self.head, **head}}


MODELS = {
    "resnet18": Model("ResNet-18", "resnet18", target_to_onnx_runtime=1.7),
    "mobilenetv3": Model("MobileNetV3-Large", "mobilenetv3_large_100", 1.15),
    "resnet50": Model("ResNet-50", "resnet50", 1.4),
    "efficientnet": Model("EfficientNet-B0", "efficientnet_b0", 1.5),
    "vit": Model("ViT-S/16", "vit_small_patch16_224", 1.1),
    "unet": Model("A small U-Net, 256x256", "unet", head="raw", side=256),
    "yolo11n": Model("YOLO11n at 640x640, from 1280x720", "yolo11n", 1.3, head="boxes", side=640),
    "regnety": Model("RegNetY-1.6GF", "regnety_016"),
    "convnext": Model("ConvNeXt-T", "convnext_tiny"),
    "dinov2": Model("DINOv2-S/14", "dinov2", head="embedding"),
    "densenet": Model("DenseNet-121", "densenet121"),
    "swin": Model("Swin-T", "swin_tiny_patch4_window7_224"),
}


def export_missing(names):
    if missing := [name for name in names if not (FOLDER / f"{name}.npz").exists()]:
        FOLDER.mkdir(exist_ok=True)
        subprocess.run([sys.executable, "-m", "bench.compare.seeded", *missing], check=True)
