"""From a folder of photographs to a point cloud, by saccade's commands and by pycolmap's SIFT.

The time runs from the photographs to verified matches, with a daemon that is already serving.
Both have the same limits on size and keypoints, and the same verification and mapping.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pycolmap

from bench import machine
from support.daemon import BUILTIN_FILE, Daemon
from support.pictures import DATA

MAX_SIDE, KEYPOINTS = 1600, 4096
TARGET = 2 / 3


def saccade(*arguments):
    command = [sys.executable, "-m", "saccade", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def sift_steps(photos, database):
    options = pycolmap.FeatureExtractionOptions(max_image_size=MAX_SIDE)
    options.sift.max_num_features = KEYPOINTS
    mode = pycolmap.CameraMode.PER_IMAGE
    pycolmap.extract_features(database, photos, camera_mode=mode, extraction_options=options)
    yield "extract"
    pycolmap.match_exhaustive(database)
    yield "match and verify"


def saccade_steps(photos, database, url):
    features = database.with_suffix(".h5")
    limits = "--max-side", MAX_SIDE, "--max-keypoints", KEYPOINTS
    saccade("extract", photos, "-o", features, "--url", url, *limits)
    yield "extract"
    saccade("colmap", features, "-o", database, "--url", url)
    yield "match"
    pycolmap.geometric_verification(database)
    yield "verify"


def timed(steps):
    seconds, last = {}, time.perf_counter()
    for name in steps:
        seconds[name] = -last + (last := time.perf_counter())
    return seconds


def reconstruct(photos, database):
    options = pycolmap.IncrementalPipelineOptions(random_seed=0)
    models = pycolmap.incremental_mapping(database, photos, database.with_suffix(""), options)
    return max(models.values(), key=lambda model: model.num_reg_images())


def draw(model, path):
    """The points from the cameras' side, and from above."""
    from matplotlib.figure import Figure

    places = np.array([point.xyz for point in model.points3D.values()])
    colors = np.array([point.color for point in model.points3D.values()]) / 255
    images = list(model.images.values())
    turns = np.sum([image.cam_from_world().rotation.matrix() for image in images], axis=0)
    left, _, right = np.linalg.svd(turns)
    x, y, z = left @ right @ places.T
    figure = Figure((8, 4), facecolor="#14181d", layout="constrained")
    for axes, upward in zip(figure.subplots(1, 2), (-y, z), strict=True):
        axes.scatter(x, upward, s=3, c=colors, linewidths=0)
        for limit, values in ((axes.set_xlim, x), (axes.set_ylim, upward)):
            low, high = np.percentile(values, (1, 99))
            limit(low - (high - low) / 8, high + (high - low) / 8)
        axes.set_aspect("equal")
        axes.set_axis_off()
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="turns for each")
    parser.add_argument("--photos", type=Path, default=DATA / "scenes" / "sacre_coeur")
    parser.add_argument("--model", type=Path, default=BUILTIN_FILE, help="such as ALIKED's file")
    parser.add_argument("--no-mapping", action="store_true", help="stop at verified matches")
    parser.add_argument("--picture", type=Path, help="where to draw saccade's point cloud")
    options = parser.parse_args()
    if not options.photos.is_dir():
        sys.exit(f"there is no {options.photos}; name a folder of photographs with --photos")
    pycolmap.logging.minloglevel = 2
    print(f"{machine.processor()}, pycolmap {pycolmap.__version__}")
    with tempfile.TemporaryDirectory() as folder, Daemon(options.model) as daemon:
        ours = options.model.stem
        ways = {"SIFT": sift_steps, ours: lambda *paths: saccade_steps(*paths, daemon.url)}
        totals, observations = {name: [] for name in ways}, {}
        for number in range(options.rounds):
            for name in reversed(ways) if number % 2 else ways:
                seconds = timed(ways[name](options.photos, Path(folder, f"{name}-{number}.db")))
                totals[name].append(sum(seconds.values()))
                print(f"{name}:", ", ".join(f"{step} {s:.1f} s" for step, s in seconds.items()))
        share = median(totals[ours]) / median(totals["SIFT"])
        print(f"{share:.2f} of SIFT's time; {TARGET:.2f}: {'met' if share <= TARGET else 'MISSED'}")
        if options.no_mapping:
            return
        for name in ways:
            path = Path(folder, f"{name}-0.db")
            with pycolmap.Database.open(path) as database:
                counts = database.num_images(), database.num_inlier_matches()
            model = reconstruct(options.photos, path)
            observations[name] = model.compute_num_observations()
            print(
                f"{name}: {model.num_reg_images()} of {counts[0]} images, {counts[1]:,} verified "
                f"matches, {model.num_points3D():,} points, {observations[name]:,} observations, "
                f"{model.compute_mean_reprojection_error():.2f} pixels of error"
            )
        is_met = observations[ours] > observations["SIFT"] and model.num_reg_images() == counts[0]
        print(f"every image, and more observations than SIFT: {'met' if is_met else 'MISSED'}")
        if options.picture:
            draw(model, options.picture)


if __name__ == "__main__":
    main()
