"""The photographs to train and validate on. model/builtin/NOTICE gives credits and licences."""

import importlib.util
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from saccade.errors import SaccadeError

MAX_SIDE = 2400
WALLPAPERS = Path("/usr/share/backgrounds")

SCIKIT_IMAGE = (
    "astronaut.png",
    "brick.png",
    "camera.png",
    "chelsea.png",
    "coffee.png",
    "coins.png",
    "grass.png",
    "gravel.png",
    "ihc.png",
    "rocket.jpg",
)
SCIKIT_LEARN = ("china.jpg", "flower.jpg")
# Only those under CC BY or CC0: the package's other pictures are share-alike.
LOMIRI = (
    "aitzgorri_by_Aitzol_Berasategi.jpg",
    "friends_by_Aitzol_Berasategi.jpg",
    "life_by_Aitzol_Berasategi.jpg",
    "picosdeeuropa_by_Aitzol_Berasategi.jpg",
    "Picture_0B_by_freespace.jpg",
    "Picture_1A_by_freespace.jpg",
    "seeding_by_Clements_Engelhardt.jpg",
    "sunset_by_Aitzol_Berasategi.jpg",
    "Wine_by_Jakkub_Mede.jpg",
)
HELD_OUT = ("china.jpg", "coffee.png", "picosdeeuropa_by_Aitzol_Berasategi.jpg")


@dataclass(frozen=True)
class Photos:
    training: list[Image.Image]
    validation: list[Image.Image]


def _load_gray(path: Path) -> Image.Image:
    try:
        with Image.open(path) as file:
            photo = file.convert("L")
    except (OSError, Image.DecompressionBombError) as error:
        raise SaccadeError(f"cannot read {path} as an image; replace or remove it") from error
    photo.thumbnail((MAX_SIDE, MAX_SIDE), Image.Resampling.LANCZOS)
    return photo


def _package_folder(module: str) -> Path:
    spec = importlib.util.find_spec(module)
    if spec is None or spec.origin is None:
        raise SaccadeError(
            f"{module}, which holds training photographs, is not installed; "
            "install saccade-vision[train] or give --photos"
        )
    return Path(spec.origin).parent


def packaged_photos() -> Photos:
    """The built-in model's photographs, from the packages that ship them."""
    paths = [_package_folder("skimage") / "data" / name for name in SCIKIT_IMAGE]
    paths += [_package_folder("sklearn") / "datasets" / "images" / name for name in SCIKIT_LEARN]
    paths += [WALLPAPERS / name for name in LOMIRI]
    for path in paths:
        if not path.is_file():
            raise SaccadeError(
                f"the training photograph {path} is missing; install saccade-vision[train] "
                "and the Debian package lomiri-wallpapers-16.04, or give --photos"
            )
    return Photos(
        training=[_load_gray(path) for path in paths if path.name not in HELD_OUT],
        validation=[_load_gray(path) for path in paths if path.name in HELD_OUT],
    )


def folder_photos(folder: Path) -> Photos:
    """A folder's JPEG and PNG files, of which every eighth, by name, is held out."""
    paths = sorted(p for p in folder.glob("*") if p.suffix.lower() in (".jpg", ".jpeg", ".png"))
    if len(paths) < 2:
        raise SaccadeError(
            f"{folder} holds fewer than two JPEG or PNG files; give --photos a folder with more"
        )
    return Photos(
        training=[_load_gray(path) for index, path in enumerate(paths) if index % 8 != 0],
        validation=[_load_gray(path) for path in paths[::8]],
    )
