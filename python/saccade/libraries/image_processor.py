"""A transformers image processor, as a manifest's `input`.

Its geometry is read from its settings. What it does to values is measured, since its classes
offset, flip and normalise again in ways of their own.
"""

from collections.abc import Callable
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from saccade.errors import first_line
from saccade.libraries.preprocessing import Preparation, cannot_reproduce, checked_example

CONVNEXT_WARPS_FROM = 384
LEVIT_MARGIN = 256 / 224
# Settings of steps that the daemon has no counterpart for. They do harm only if a trial says so.
OTHER_STEPS = (
    "keep_aspect_ratio",
    "ensure_multiple_of",
    "size_divisor",
    "pad_size",
    "do_thumbnail",
    "do_align_long_axis",
    "do_crop_margin",
    "do_color_quantize",
    "do_pan_and_scan",
    "crop_to_patches",
    "max_num_patches",
    "resize_short",
    "limit_side_len",
)
OWN_METHODS = ("resize", "center_crop", "pad", "pad_image", "_preprocess")

Prepare = Callable[[Image.Image], Tensor]


def _setting(processor: Any, key: str) -> Any:
    return getattr(processor, key, None)


def _sides(size: Any) -> dict[str, int]:
    return {key: value for key, value in dict(size or {}).items() if value}


def _suspects(processor: Any) -> str:
    kind = type(processor)
    values = {key: _setting(processor, key) for key in OTHER_STEPS}
    steps = [key for key, value in values.items() if value is True or (value and value != 1)]
    own = [f"own {method.strip('_')}" for method in OWN_METHODS if method in vars(kind)]
    return f"{kind.__name__}'s {' and '.join(steps or own[:1]) or 'steps'}"


def _scaling(name: str, processor: Any) -> dict[str, Any]:
    """What its resize does, as the manifest's keys."""
    if not _setting(processor, "do_resize"):
        return {"resize": "none"}
    size, kind = _sides(_setting(processor, "size")), type(processor).__name__
    short, share = size.get("shortest_edge"), _setting(processor, "crop_pct")
    if short and share and kind.startswith("ConvNext"):  # ResNet and RegNet use it too.
        square = {"width": short, "height": short}
        if short >= CONVNEXT_WARPS_FROM:
            return {"resize": "stretch"} | square
        return {
            "resize": "crop",
            "short_side": int(short / share),
            "crop_rounding": "down",
        } | square
    if share:  # PoolFormer's, for which a square size is a short side.
        size = {key: int(length / share) for key, length in size.items()}
        short = size.get("shortest_edge", size.get("height") if len(set(size.values())) == 1 else 0)
    if short:
        short = int(LEVIT_MARGIN * short) if kind.startswith("Levit") else short
        longest = {"max_side": size["longest_edge"]} if "longest_edge" in size else {}
        return {"resize": "none", "short_side": short} | longest
    if "width" in size and "height" in size:
        return {"resize": "stretch", "width": size["width"], "height": size["height"]}
    raise cannot_reproduce(name, f"a size of {size}" if size else _suspects(processor))


def _geometry(name: str, processor: Any) -> Preparation:
    section = _scaling(name, processor)
    crop = _sides(_setting(processor, "crop_size"))
    if not _setting(processor, "do_center_crop") or crop.keys() != {"width", "height"}:
        return Preparation(section)
    if section["resize"] != "none":
        return Preparation(section).cropped_to(crop["height"], crop["width"], int)
    if "short_side" not in section or "max_side" in section:
        before = "longest_edge" if "max_side" in section else "no resize"
        raise cannot_reproduce(name, f"do_center_crop after {before}")
    return Preparation(section | crop | {"resize": "crop", "crop_rounding": "down"})


def _filter(processor: Any) -> str:
    resample = _setting(processor, "resample")
    if resample is None or not _setting(processor, "do_resize"):
        return "bilinear"
    named = Image.Resampling(resample) if isinstance(resample, int) else resample
    return str(named.name).lower()


def _values(processor: Any, prepare: Prepare, is_gray: bool) -> dict[str, Any]:
    def centre(color: str) -> Tensor:
        pixels = prepare(Image.new("L" if is_gray else "RGB", (256, 256), color))
        return pixels[:, pixels.shape[1] // 2, pixels.shape[2] // 2].double()

    def plain(numbers: Tensor) -> float | list[float]:
        rounded = [float(f"{round(number, 7) + 0:.6g}") for number in numbers.tolist()]
        return rounded[0] if len(set(rounded)) == 1 else rounded

    factor = processor.rescale_factor if _setting(processor, "do_rescale") else 1
    white, black = round(255 * factor, 6), centre("black")
    std = white / (centre("white") - black)
    is_flipped = not is_gray and centre("red")[0] == black[0]
    color = "gray" if is_gray else "bgr" if is_flipped else "rgb"
    return {"color": color, "range": white, "mean": plain(-black * std), "std": plain(std)}


def follow_processor(name: str, processor: Any, is_gray: bool) -> tuple[Preparation, Tensor]:
    """With an example."""
    if hasattr(processor, "data_config"):  # It wraps timm's transform.
        from saccade.libraries.timm_transform import follow_transform

        return follow_transform(name, processor.data_config)

    def prepare(image: Image.Image) -> Tensor:
        try:
            given = processor(images=image, return_tensors="pt")
        except Exception as error:
            raise cannot_reproduce(name, f"{_suspects(processor)}: {first_line(error)}") from error
        pixels = given.get("pixel_values")
        is_padded = not torch.as_tensor(given.get("pixel_mask", 1)).all()
        if pixels is None or pixels.dim() != 4 or len(pixels) != 1 or is_padded:
            what = "a padded image and its mask" if is_padded else "something other than one image"
            raise cannot_reproduce(name, f"{_suspects(processor)}: it gives {what}")
        result: Tensor = pixels[0]
        return result

    geometry = _geometry(name, processor)
    section = (
        geometry.section | {"filter": _filter(processor)} | _values(processor, prepare, is_gray)
    )
    preparation = Preparation(section, geometry.cuts)
    return preparation, checked_example(name, preparation, prepare, _suspects(processor))
