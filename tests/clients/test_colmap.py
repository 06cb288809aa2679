"""python -m saccade colmap, judged by pycolmap's verification and mapping."""

import shutil
import signal

import h5py
import numpy as np
import pycolmap
import pytest
from PIL import Image
from PIL.TiffImagePlugin import IFDRational

from saccade.features import matching
from support.daemon import Daemon
from support.features import (
    contents,
    disk_full_at,
    finish,
    listing,
    on_event,
    run,
    start,
)
from support.pictures import DATA, scene

VIEWS = ["a/0.jpg", "a/1.jpg", "a/view 2.jpg", "b/3.jpg", "b/4.jpg"]
POINTS = 300


@pytest.fixture(scope="module")
def daemon():
    with Daemon() as daemon:
        yield daemon


@pytest.fixture
def db(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "database.db"


def add_image(file, name, keypoints, descriptors, size=(640, 480)):
    """As hloc writes one, with none of our attributes."""
    file[f"{name}/keypoints"] = np.asarray(keypoints, np.float32).reshape(-1, 2)
    file[f"{name}/descriptors"] = descriptors.T.astype(np.float16)
    file[f"{name}/image_size"] = size


@pytest.fixture
def views(tmp_path):
    """Cameras of focal length 700 that step along x, and each see every point, in its own order."""
    rng = np.random.default_rng(0)
    points = rng.uniform((-1.2, -1.2, 5), (1.2, 1.2, 8), (POINTS, 3))
    descriptors = rng.normal(size=(POINTS, 32))
    with h5py.File(tmp_path / "views.h5", "w") as file:
        for number, name in enumerate(VIEWS):
            order = rng.permutation(POINTS)
            # pycolmap 4.2's solver for a shared focal length crashes on an exact pure translation.
            turn = pycolmap.Rotation3d(rng.normal(0, 0.04, 3)).matrix()
            local = (points[order] - ((number - 2) * 0.5, 0, 0)) @ turn.T
            keypoints = rng.normal(700 * local[:, :2] / local[:, 2:] + (319.5, 239.5), 0.1)
            add_image(file, name, keypoints, descriptors[order] + rng.normal(0, 0.1, (POINTS, 32)))
    return tmp_path / "views.h5"


def verify(db):
    options = pycolmap.TwoViewGeometryOptions()
    options.ransac.random_seed = 0
    pycolmap.geometric_verification(
        db, pycolmap.GeometricVerifierOptions(num_threads=1), two_view_geometry_options=options
    )


def images_of(database):
    return {image.name: image for image in database.read_all_images()}


def inlier_errors(db, first, second, homography):
    """For each verified match, how many pixels it lies from where the homography puts it."""
    with pycolmap.Database.open(db) as database:
        ids = [images_of(database)[name].image_id for name in (first, second)]
        inliers = database.read_two_view_geometry(*ids).inlier_matches
        here, there = (
            database.read_keypoints(i)[inliers[:, n], :2] - 0.5 for n, i in enumerate(ids)
        )
    moved = np.c_[here, np.ones(len(here))] @ homography.T
    return np.linalg.norm(moved[:, :2] / moved[:, 2:] - there, axis=1)


def extract_and_verify(capsys, daemon, folder, db):
    features = db.parent / "features.h5"
    assert run(capsys, "extract", folder, "--url", daemon.url, "-o", features).status == 0
    assert run(capsys, "colmap", features, "-o", db).status == 0
    verify(db)
    return features


@pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is absent")
def test_colmap_verifies_leuven(capsys, daemon, db):
    folder = DATA / "pairs" / "leuven"
    extract_and_verify(capsys, daemon, folder, db)
    for n in range(2, 7):
        errors = inlier_errors(db, "img1.png", f"img{n}.png", np.loadtxt(folder / f"H1to{n}"))
        print(f"1 to {n}: {len(errors)} inliers, {np.mean(errors <= 3):.3f} within 3 pixels")
        assert len(errors) >= 400 and np.mean(errors <= 3) >= 0.85


def test_colmap_verifies_a_warped_scene(capsys, daemon, tmp_path, db):
    back = np.array([[0.97, 0.04, 9], [-0.03, 0.98, 8], [1e-4, 0, 1]])
    image = scene(280, 220)
    image.save(tmp_path / "one.png")
    warped = image.transform((240, 180), Image.PERSPECTIVE, back.flat[:8].tolist(), Image.BICUBIC)
    warped.save(tmp_path / "two.png")
    features = extract_and_verify(capsys, daemon, tmp_path, db)
    errors = inlier_errors(db, "one.png", "two.png", np.linalg.inv(back))
    print(f"{len(errors)} inliers, {np.mean(errors <= 3):.3f} within 3 pixels")
    assert len(errors) >= 100 and np.mean(errors <= 3) >= 0.9
    with pycolmap.Database.open(db) as database:
        found = database.read_keypoints(images_of(database)["two.png"].image_id)
    np.testing.assert_array_equal(found[:, :2] - 0.5, contents(features)["two.png"]["keypoints"])


def test_colmap_maps_a_scene(capsys, views, tmp_path, db):
    known = ("--camera-model", "SIMPLE_PINHOLE", "--camera-params", "700, 320, 240")
    ran = run(capsys, "colmap", views, "-o", db, "--camera-mode", "single", *known)
    assert ran.out == f"wrote {db}: 5 images, 10 pairs, 3,000 matches\n"
    assert listing(db.parent) == [db.name]
    verify(db)
    options = pycolmap.IncrementalPipelineOptions(
        num_threads=1, extract_colors=False, random_seed=0
    )
    options.ba_refine_focal_length = False
    (model,) = pycolmap.incremental_mapping(db, tmp_path, tmp_path / "sparse", options).values()
    assert model.num_reg_images() == 5 and model.num_points3D() > 0.9 * POINTS
    centres = [model.find_image_with_name(name).projection_center() for name in VIEWS]
    steps = np.diff(centres, axis=0)
    np.testing.assert_allclose(steps, [steps[0]] * 4, atol=0.01 * np.linalg.norm(steps[0]))


def test_cameras_are_shared_as_asked(capsys, views, db):
    with h5py.File(views, "a") as file:
        add_image(file, "b/blank.jpg", [], np.empty((0, 32)), (300, 400))
    for mode, ids in {
        "per-image": [1, 2, 3, 4, 5, 6],
        "per-folder": [1, 1, 1, 2, 2, 3],
        "per-size": [1, 1, 1, 1, 1, 2],
    }.items():
        path = db.with_name(f"{mode}.db")
        assert run(capsys, "colmap", views, "-o", path, "--camera-mode", mode).status == 0
        with pycolmap.Database.open(path) as database:
            assert [image.camera_id for image in database.read_all_images()] == ids
            assert (database.num_rigs(), database.num_frames()) == (ids[-1], 6)
            camera = database.read_camera(ids[-1])
        assert camera.model_name == "SIMPLE_RADIAL" and not camera.has_prior_focal_length
        assert list(camera.params) == [480, 150, 200, 0]
    verify(path)
    with pycolmap.Database.open(path) as database:
        assert database.num_inlier_matches() > 9.9 * POINTS
    for more, words in (
        (("--camera-mode", "single"), "'b/blank.jpg' is 300x400"),
        (("--camera-model", "pinhole"), "PINHOLE"),
        (("--camera-params", "700,320,240"), "f, cx, cy, k"),
        (("--camera-params", "700,320,240,nan"), "f, cx, cy, k"),
        (("--images", db.parent), "cannot read"),
    ):
        run(capsys, "colmap", views, "-o", db, *more).assert_refused(words)
        assert not list(db.parent.glob("*database*"))


def test_exif_gives_the_focal_length(capsys, daemon, tmp_path, db):
    exif = Image.Exif()
    exif[0x0112] = 6
    exif.get_ifd(0x8769)[0xA405] = 72  # millimetres, on film 36 wide
    scene(96, 64).save(tmp_path / "long.jpg", exif=exif)
    run(capsys, "extract", tmp_path, "--url", daemon.url, "-o", tmp_path / "f.h5")
    assert run(capsys, "colmap", tmp_path / "f.h5", "-o", db, "--images", tmp_path).status == 0
    with pycolmap.Database.open(db) as database:
        camera = database.read_camera(1)
    assert (camera.width, camera.height, camera.has_prior_focal_length) == (96, 64, True)
    assert camera.focal_length == pytest.approx(192, rel=0.01)


def test_recorded_exif_gives_the_priors_that_colmap_reads(capsys, daemon, tmp_path, db):
    sensor = {
        0x920A: IFDRational(50),
        0xA20E: IFDRational(1016, 10),
        0xA210: 2,
    }  # 4 pixels to a millimetre
    south = {1: "S", 2: (33.0, 51.0, 25.5), 3: "W", 4: (70.0, 39.0, 0.0), 5: b"\0", 6: 520.5}
    for name, orientation, camera, place in (
        ("film.jpg", 6, {0xA405: 72}, south),
        ("sensor.jpg", 8, sensor, {}),
        ("bare.jpg", 3, {0xA405: 0}, {}),
    ):
        exif = Image.Exif()
        exif[0x0112] = orientation
        exif.get_ifd(0x8769).update(camera)
        exif.get_ifd(0x8825).update(place)
        scene(96, 64).save(tmp_path / name, exif=exif)
    run(capsys, "extract", tmp_path, "--url", daemon.url, "-o", db.with_name("f.h5"))
    assert run(capsys, "colmap", db.with_name("f.h5"), "-o", db).status == 0
    theirs = db.with_name("theirs.db")
    names = sorted(path.name for path in tmp_path.glob("*.jpg"))
    pycolmap.extract_features(theirs, tmp_path, names, pycolmap.CameraMode.PER_IMAGE)

    def priors(path):
        with pycolmap.Database.open(path) as database:
            poses = {prior.corr_data_id.id: prior for prior in database.read_all_pose_priors()}
            for _, image in sorted(images_of(database).items()):
                camera, pose = database.read_camera(image.camera_id), poses[image.image_id]
                yield [*camera.params, camera.has_prior_focal_length, *pose.position, *pose.gravity]

    found = np.array(list(priors(db)))
    np.testing.assert_allclose(found, list(priors(theirs)), rtol=1e-4)
    assert list(found[:, 4]) == [0, 1, 1] and found[1, 5] == pytest.approx(-33.857, abs=1e-3)


def test_a_daemon_or_a_matches_file_gives_the_same_matches(capsys, daemon, views, db):
    url, file = ("--url", daemon.url), db.with_name("matches.h5")
    assert run(capsys, "match", views, "-o", file, *url).status == 0
    found = []
    for number, source in enumerate([(), url, ("--matches", file)]):
        path = db.with_name(f"{number}.db")
        assert run(capsys, "colmap", views, "-o", path, *source).status == 0
        with pycolmap.Database.open(path) as database:
            pairs = zip(*database.read_all_matches(), strict=True)
            found.append({pair: matches.tolist() for pair, matches in pairs})
            assert database.num_descriptors() == 0
    assert found[0] == found[1] == found[2] and len(found[0]) == 10
    run(capsys, "colmap", views, "-o", db, "--ratio", 0.8).assert_refused("--url")
    with h5py.File(views, "a") as features:
        features["c.jpg"] = features[VIEWS[0]]
    run(capsys, "colmap", views, "-o", db, "--matches", file).assert_refused("'c.jpg'")


@pytest.mark.parametrize("variant", ["n16rot", "n32"])
def test_alikeds_descriptors_are_stored_under_its_type(capsys, tmp_path, db, variant):
    descriptors = np.random.default_rng(0).normal(size=(9, 128))
    descriptors /= np.linalg.norm(descriptors, axis=1, keepdims=True)
    with h5py.File(tmp_path / "f.h5", "w") as file:
        file.attrs["description"] = f"ALIKED {variant}"
        add_image(file, "a", np.zeros((9, 2)), descriptors)
        add_image(file, "blank", [], np.empty((0, 128)))
    assert run(capsys, "colmap", tmp_path / "f.h5", "-o", db).status == 0
    with pycolmap.Database.open(db) as database:
        stored = database.read_descriptors(1).to_float()
    assert stored.type.name == f"ALIKED_{variant.upper()}"
    np.testing.assert_allclose(stored.data, descriptors, atol=1e-3)


def test_it_reads_pairs_as_people_save_them(capsys, views, tmp_path, db):
    lines = ["\ufeffa/1.jpg a/0.jpg", "", "# near ones", "a/0.jpg\ta/1.jpg ", "b/3.jpg b/3.jpg"]
    lines += ["a/view 2.jpg  b/4.jpg", 'b\\3.jpg "a\\view 2.jpg"', "b/3.jpg gone.jpg", "b/4.jpg"]
    (tmp_path / "pairs").write_text("\r\n".join(lines))
    ran = run(capsys, "colmap", views, "-o", db, "--pairs", tmp_path / "pairs")
    assert ran.status == 3 and "left out 2 pairs" in ran.err
    assert "line 8: the feature file has no 'gone.jpg'" in ran.err and "line 9" in ran.err
    with pycolmap.Database.open(db) as database:
        pairs = map(pycolmap.pair_id_to_image_pair, database.read_all_matches()[0])
        assert sorted(pairs) == [(1, 2), (3, 4), (3, 5)]
    (tmp_path / "pairs").write_text("a/0.jpg,a/1.jpg\n")
    ran = run(capsys, "colmap", views, "-o", tmp_path / "none.db", "--pairs", tmp_path / "pairs")
    ran.assert_refused("gives no pair", "line 1")


@pytest.mark.parametrize("max_distance", [None, 0.4])
def test_matches_are_the_mutual_nearest(capsys, tmp_path, db, monkeypatch, max_distance):
    rng = np.random.default_rng(1)
    with h5py.File(tmp_path / "f.h5", "w") as file:
        for name, count in (("a", 90), ("b", 70)):
            add_image(file, name, np.zeros((count, 2)), rng.normal(size=(count, 5)))
    first, second = (i["descriptors"].T.astype(float) for i in contents(tmp_path / "f.h5").values())
    first, second = (d / np.linalg.norm(d, axis=1, keepdims=True) for d in (first, second))
    distances = np.linalg.norm(first[:, None] - second, axis=2)
    expected = [
        [i, j]
        for i, j in enumerate(distances.argmin(1))
        if distances[:, j].argmin() == i and distances[i, j] <= (max_distance or 2)
    ]
    monkeypatch.setattr(matching, "BLOCK_SIMILARITIES", 70 * 16)
    limit = ["--max-distance", max_distance] if max_distance else []
    assert run(capsys, "colmap", tmp_path / "f.h5", "-o", db, *limit).status == 0
    with pycolmap.Database.open(db) as database:
        assert database.read_matches(1, 2).tolist() == expected and len(expected) > 5


def test_it_harms_no_database_and_leaves_no_half(capsys, views, db):
    command = ("colmap", views, "-o", db)
    finish(start(disk_full_at(150_000), *command)).assert_refused("cannot write", "room")
    assert listing(db.parent) == []
    killed = finish(start(on_event("os.rename", ".partial", "kill()"), *command))
    assert killed.status == -signal.SIGKILL and not db.exists()
    assert run(capsys, *command).status == 0 and listing(db.parent) == [db.name]
    before = db.read_bytes()
    run(capsys, *command).assert_refused(f"{db} exists already")
    assert db.read_bytes() == before
    db.rename(f"{db}-wal")
    run(capsys, *command).assert_refused(f"{db}-wal exists already")


def test_it_refuses_files_that_it_cannot_match(capsys, views, tmp_path, db):
    def colmap(path):
        return run(capsys, "colmap", path, "-o", db)

    colmap(tmp_path / "absent.h5").assert_refused("No such file")
    with h5py.File(tmp_path / "global.h5", "w") as file:
        file["a/global_descriptor"], file["a/image_size"] = [1.0], [8, 8]
    colmap(tmp_path / "global.h5").assert_refused("holds no keypoints")
    with h5py.File(shutil.copy(views, tmp_path / "mixed.h5"), "a") as file:
        add_image(file, "c.jpg", [1, 1], np.ones((1, 64)))
    colmap(tmp_path / "mixed.h5").assert_refused("32", "64")
    with h5py.File(views, "a") as file:
        for number in range(496):
            file[f"c/{number}.jpg"] = file[VIEWS[0]]
    colmap(views).assert_refused("501 images", "--pairs")
    (tmp_path / "views.h5.journal").touch()
    colmap(views).assert_refused("unfinished")
    assert listing(db.parent) == []
