"""python -m saccade extract and merge, against the real daemon."""

import json
import os
import pty
import shutil
import signal
import termios
import threading
import zlib

import h5py
import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from client_helpers import Proxy, answer, forward
from saccade.features import daemons, progress
from saccade.features.journal import MAGIC, Journal
from saccade.features.layout import as_features
from saccade.features.origin import UNKNOWN
from saccade.features.records import Recipe
from support.daemon import BUILTIN_FILE, PATIENCE_S, Daemon, npy, wait_until
from support.features import (
    contents,
    disk_full_at,
    finish,
    killed_at_byte,
    listing,
    on_event,
    paused_at,
    run,
    start,
    write_photos,
)
from support.pictures import scene

NAMES = [f"{n}.jpg" for n in range(6)] + ["night/6.jpg", "night/7.jpg"]
# By the last two bits of: printf NAME | sha256sum | cut -c16
SHARDS = [
    ["0.jpg", "2.jpg", "3.jpg"],
    ["1.jpg", "night/7.jpg"],
    ["night/6.jpg"],
    ["4.jpg", "5.jpg"],
]
LIGHT = ("--threads", 1, "--max-batch", 1, "--kernels", "off")


@pytest.fixture(scope="module")
def daemon():
    with Daemon(*LIGHT) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def others(tmp_path_factory):
    """Behind a token: the built-in weights under another digest, and models with other heads."""
    folder = tmp_path_factory.mktemp("others")
    shutil.copy(BUILTIN_FILE, folder / "twin.pt")
    heads = {"twin": {"type": "keypoints", "border": 5}, "bare": {"type": "raw"}}
    heads["means"] = {"type": "embedding", "pool": "mean"}
    for name, head in heads.items():
        (folder / f"{name}.json").write_text(json.dumps({"format": 1, "head": head}))
        if name != "twin":
            torch.jit.save(torch.jit.script(torch.nn.Identity()), folder / f"{name}.pt")
    (folder / "token").write_text("# ours\r\nan-example-of-a-token   # the camera\r\n")
    with Daemon(folder, "--token-file", folder / "token", *LIGHT) as daemon:
        yield "--url", daemon.url, "--token-file", folder / "token"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), NAMES)


@pytest.fixture(scope="module")
def expected(daemon, photos):
    return {name: daemon.infer((photos / name).read_bytes()) for name in NAMES}


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "features.h5"


@pytest.fixture
def command(daemon, photos, out):
    """One image at a time, so that they finish in order."""
    return "extract", photos, "--url", daemon.url, "-o", out, "--concurrency", 1


@pytest.fixture
def extract(capsys, daemon, out):
    return lambda folder, *more: run(
        capsys, "extract", folder, "--url", daemon.url, "-o", out, *more
    )


@pytest.fixture
def resume(capsys, command, daemon, out, expected):
    def resume(remaining):
        before = served(daemon)
        ran = run(capsys, *command)
        assert ran.status == 0 and f"holds 8 images, {remaining} from this run" in ran.out, ran
        assert served(daemon) - before == remaining + 1  # and the blank image
        assert_holds(out, expected)
        assert listing(out.parent) == [out.name]

    return resume


def served(daemon):
    return daemon.model()["served"]["items"]


def assert_holds(path, expected):
    found = contents(path)
    assert sorted(found) == sorted(expected)
    for name, outputs in expected.items():
        assert len(outputs["scores"]) > 0
        np.testing.assert_array_equal(found[name]["keypoints"], outputs["keypoints"])
        np.testing.assert_allclose(found[name]["scores"], outputs["scores"], atol=1e-3)
        np.testing.assert_allclose(found[name]["descriptors"], outputs["descriptors"].T, atol=1e-3)


def journal_of(out):
    return out.with_name(f"{out.name}.journal")


def payload(outputs):
    """Its arrays' bytes, which are most of its record in the journal."""
    return 2 * sum(array.size for array in outputs.values())


def within_image(expected, count):
    """A size that the journal passes in the middle of the record after that many."""
    sizes = [payload(expected[name]) + 250 for name in NAMES]
    return 250 + sum(sizes[:count]) + sizes[count] // 2


def within_last_step(expected):
    """A size that the whole journal stays under, and the file does not."""
    return 250 + sum(payload(outputs) + 400 for outputs in expected.values())


def test_it_writes_what_hloc_reads(extract, photos, out, expected, daemon):
    ran = extract(photos)
    assert (ran.status, ran.out, ran.err) == (0, f"{out} holds 8 images, 8 from this run\n", "")
    assert_holds(out, expected)
    count = len(expected["night/6.jpg"]["scores"])
    with h5py.File(out) as file:
        group = file["night/6.jpg"]
        assert {key: (item.shape, item.dtype) for key, item in group.items()} == {
            "keypoints": ((count, 2), np.float16),
            "scores": ((count,), np.float16),
            "descriptors": ((128, count), np.float16),
            "image_size": ((2,), np.int64),
        }
        assert list(group["image_size"]) == [64, 48]
        assert group["keypoints"].attrs["uncertainty"] == 2
        photo = photos / "night/6.jpg"
        assert dict(group.attrs) == {
            "file_size": photo.stat().st_size,
            "file_mtime_ns": photo.stat().st_mtime_ns,
            "file_crc32": zlib.crc32(photo.read_bytes()),
        }
        # hloc's matchers take every member for a tensor, and image_size for a shape.
        assert all(torch.from_numpy(item.__array__()).numel() for item in group.values())
        assert torch.empty(tuple(group["image_size"])[::-1]).shape == (48, 64)
        attributes = dict(file.attrs)
    parameters = {"max_keypoints": 1024, "max_side": 1600, "nms_radius": 4, "threshold": 0.005}
    assert json.loads(attributes.pop("parameters")) == parameters | {"orient": "exif"}
    assert attributes == {
        "saccade_format": 1,
        "model": "superpoint-slim",
        "digest": daemon.model()["digest"],
        "head": "keypoints",
        "dtype": "float16",
        "description": daemon.model()["description"],
        "left_out": 0,
    }
    assert listing(out.parent) == [out.name]


def test_it_passes_parameters_and_can_ignore_exif(extract, daemon, tmp_path, out):
    exif = Image.Exif()
    exif[0x0112] = 6
    scene(203, 100).save(tmp_path / "turned.jpg", exif=exif)
    query = {"max_side": 80, "max_keypoints": 5, "threshold": 0.01, "nms_radius": 2}
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in query.items()]
    assert extract(tmp_path, *flags, "--dtype", "float32", "--orient", "stored").status == 0
    wanted = daemon.infer((tmp_path / "turned.jpg").read_bytes(), orient="stored", **query)
    found = contents(out)["turned.jpg"]
    assert list(found["image_size"]) == [203, 100] and len(found["scores"]) == 5
    np.testing.assert_array_equal(found["keypoints"], wanted["keypoints"], strict=True)
    np.testing.assert_array_equal(found["descriptors"], wanted["descriptors"].T, strict=True)
    with h5py.File(out) as file:
        uncertainty = file["turned.jpg/keypoints"].attrs["uncertainty"]
    assert uncertainty == pytest.approx(2 * (203 / 80 + 100 / 39) / 2)


def test_the_model_sees_the_upright_image_and_points_lie_on_stored_pixels(
    extract, daemon, tmp_path, out
):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        scene(90, 60).save(tmp_path / f"{orientation}.png", exif=exif)
    assert extract(tmp_path).status == 0
    for name, found in contents(out).items():
        wanted = daemon.infer((tmp_path / name).read_bytes())
        places = Image.fromarray(np.arange(60 * 90, dtype=np.int32).reshape(60, 90))
        places.getexif()[0x0112] = int(name[0])
        x, y = wanted["keypoints"].astype(int).T
        rows, columns = np.divmod(np.asarray(ImageOps.exif_transpose(places))[y, x], 90)
        assert list(found["image_size"]) == [90, 60] and len(x) > 5
        np.testing.assert_array_equal(found["keypoints"], np.c_[columns, rows])
        np.testing.assert_allclose(found["descriptors"], wanted["descriptors"].T, atol=1e-3)


def test_a_file_goes_on_with_the_orientation_that_it_began_with(extract, daemon, tmp_path, out):
    exif = Image.Exif()
    exif[0x0112] = 6
    scene(90, 60).save(tmp_path / "a.jpg", exif=exif)
    assert extract(tmp_path, "--orient", "stored").status == 0
    shutil.copy(tmp_path / "a.jpg", tmp_path / "b.jpg")
    extract(tmp_path, "--orient", "exif").assert_refused("--orient stored", "--orient exif")
    assert extract(tmp_path).status == 0
    first, second = contents(out).values()
    np.testing.assert_array_equal(first["keypoints"], second["keypoints"])


def test_scales_and_subpixel_are_passed_and_never_mixed(extract, daemon, tmp_path, out):
    scene(120, 90).save(photo := tmp_path / "a.png")
    assert extract(tmp_path, "--scales", 2, "--subpixel", "true").status == 0
    wanted = daemon.infer(photo.read_bytes(), scales=2, subpixel="true")
    np.testing.assert_array_equal(contents(out)["a.png"]["keypoints"], wanted["keypoints"])
    extract(tmp_path, "--subpixel", "true").assert_refused("--scales 2", "--scales 1")


def test_reduced_decoding_is_recorded_and_never_mixed(extract, daemon, tmp_path, out):
    scene(203, 100).save(photo := tmp_path / "large.jpg")
    flags = ("--max-side", "80", "--dtype", "float32")
    assert extract(tmp_path, *flags, "--decode", "reduced").status == 0
    wanted = daemon.infer(photo.read_bytes(), max_side=80, decode="reduced")
    np.testing.assert_array_equal(contents(out)["large.jpg"]["scores"], wanted["scores"])
    ran = extract(tmp_path, *flags)
    assert ran.status == 1 and "begun with --decode reduced" in str(ran), ran


@pytest.mark.parametrize("x", [1024, 2049, 66000, 3.1])
def test_no_keypoint_is_rounded(x):
    """float16 has no room for COLMAP's 0.5 at the first, and cannot hold the others."""
    outputs = {"keypoints": [[x, 5]], "scores": [1], "descriptors": [[1, 0]]}
    outputs = {key: np.float32(values) for key, values in outputs.items()}
    recipe = Recipe("any", "0", "keypoints", {"max_side": "none"}, "float16", None)
    found = as_features("strip.png", UNKNOWN, outputs, (70000, 24), recipe).arrays
    np.testing.assert_array_equal(found["keypoints"] + 0.5, outputs["keypoints"] + 0.5)
    assert found["descriptors"].dtype == np.float16


def test_an_image_may_have_no_keypoints(extract, photos, out):
    assert extract(photos, "--threshold", 1).status == 0
    shapes = {key: array.shape for key, array in contents(out)["0.jpg"].items()}
    assert shapes == {
        "keypoints": (0, 2),
        "scores": (0,),
        "descriptors": (128, 0),
        "image_size": (2,),
    }


def test_it_walks_a_folder_as_people_keep_one(extract, tmp_path, out):
    good = ["A.JPG", "a b/c  d.Jpeg", "été/写真.jpg", "image_size/x.jpg", "back\\slash.jpg"]
    hidden = [".x.jpg", "._A.JPG", ".thumbs/y.jpg", "@eaDir/A.JPG/thumb.jpg", "raw.CR2"]
    folder = write_photos(tmp_path / "in", good + hidden)
    write_photos(tmp_path / "elsewhere", ["far.jpg"])
    (folder / "linked").symlink_to(tmp_path / "elsewhere")
    (folder / "a b" / "loop").symlink_to(folder)
    (folder / "alias.jpg").symlink_to("A.JPG")
    (folder / "dangling.jpg").symlink_to("nothing")
    whole = (folder / "A.JPG").read_bytes()
    (folder / "cut.jpg").write_bytes(whole[:700])
    (folder / "empty\n\x1b[2J.png").touch()
    (folder / os.fsdecode(b"caf\xe9.jpg")).write_bytes(whole)
    (folder / "array.png").write_bytes(npy(np.zeros((1, 32, 32), np.float32)))
    scene(4, 4).save(folder / "speck.png")
    os.mkfifo(folder / "pipe.jpg")
    ran = extract(folder)
    assert ran.status == 3 and sorted(contents(out)) == sorted(
        [*good, "alias.jpg", "linked/far.jpg"]
    )
    ignored, heading, *lines = ran.err.splitlines()
    assert ".cr2 (1)" in ignored and heading == "saccade: left out 7 files:"
    causes = {
        "array.png": "not an image",
        "caf\\xe9.jpg": "not UTF-8",
        "cut.jpg": "JPEG",
        "dangling.jpg": "No such file",
        "empty\\n\\x1b[2J.png": "body",
        "pipe.jpg": "not a regular file",
        "speck.png": "4x4",
    }
    for line, (name, cause) in zip(lines, causes.items(), strict=True):
        assert line.startswith(f"  {name}: ") and cause in line
    (folder / "cut.jpg").write_bytes(whole)
    assert "8 images, 1 from this run" in extract(folder).out


def test_a_locale_without_utf_8_garbles_no_name(daemon, tmp_path, out, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    monkeypatch.setenv("PYTHONUTF8", "0")
    write_photos(tmp_path, ["a.jpg", "é.jpg"])
    ran = finish(start("", "extract", tmp_path, "--url", daemon.url, "-o", out))
    assert ran.status == 3 and "PYTHONUTF8=1" in ran.err and list(contents(out)) == ["a.jpg"]


def test_it_reads_lists_as_people_save_them(extract, tmp_path, out, monkeypatch):
    names = [
        "a.jpg",
        "db/b.jpg",
        "db/c d.jpg",
        "q/e.jpg",
        "f 1.jpg",
        "#g.jpg",
        "h.jpg",
        "i",
        "j.jpg",
    ]
    folder = write_photos(tmp_path / "in", [*names, "unlisted.jpg", "../outside.jpg"])
    monkeypatch.chdir(tmp_path)
    lines = ["\ufeffa.jpg ", "", "# a comment", "db\\b.jpg", '".\\db\\c d.jpg"', "./a.jpg"]
    lines += ["q/e.jpg SIMPLE_RADIAL 1600 1200 1199.91 800 600 -3.2e-02", "f 1.jpg\tPINHOLE 4 3 1"]
    lines += ["#g.jpg", str(folder / "h.jpg"), "in/i", "gone.jpg", "../outside.jpg"]
    (tmp_path / "one.txt").write_text("\r\n".join(lines))
    (tmp_path / "two.txt").write_text("j.jpg\n")
    ran = extract("in", "--image-list", "one.txt", "--image-list", "two.txt")
    assert ran.status == 3 and sorted(contents(out)) == sorted(names)
    assert ran.err.splitlines()[1:] == [
        "  ../outside.jpg: it is outside in",
        "  gone.jpg: No such file or directory",
    ]
    for content, words in (("a.jpg".encode("utf-16"), "UTF-8"), (b"# none\n", "names no image")):
        (tmp_path / "two.txt").write_bytes(content)
        extract("in", "--image-list", "two.txt").assert_refused("two.txt", words)


def test_a_finished_file_takes_new_photographs(extract, tmp_path, out):
    folder = write_photos(tmp_path / "in", NAMES[:2])
    extract(folder)
    before = contents(out)
    out.chmod(0o640)
    write_photos(folder, NAMES)
    assert "8 images, 6 from this run" in extract(folder, "--max-keypoints", 1024).out
    np.testing.assert_equal({name: contents(out)[name] for name in before}, before)
    finished = out.stat()
    assert finished.st_mode & 0o777 == 0o640
    assert "0 from this run" in extract(folder).out and os.path.samestat(out.stat(), finished)
    write_photos(folder, ["0.jpg"], (80, 48))
    extract(folder).assert_refused("'0.jpg'", "--update")
    assert "8 images, 1 from this run" in extract(folder, "--update").out
    assert list(contents(out)["0.jpg"]["image_size"]) == [80, 48]


def test_it_tells_another_frame_of_the_same_size_from_a_copy(extract, tmp_path, out):
    for date, (folder, seed) in enumerate((("monday", 0), ("copy", 0), ("tuesday", 1))):
        (tmp_path / folder).mkdir()
        scene(64, 48, seed).save(tmp_path / folder / "frame.bmp")
        os.utime(tmp_path / folder / "frame.bmp", (date, date))
    extract(tmp_path / "monday")
    before = contents(out)["frame.bmp"]["scores"]
    ran = extract(tmp_path / "copy")
    assert "0 from this run" in ran.out and not ran.err
    extract(tmp_path / "tuesday").assert_refused("'frame.bmp'", "--update")
    assert "1 image, 1 from this run" in extract(tmp_path / "tuesday", "--update").out
    assert not np.array_equal(contents(out)["frame.bmp"]["scores"], before)
    assert "keeps 1 image that" in extract(write_photos(tmp_path / "other", ["a.jpg"])).err


def test_an_output_that_is_a_link_stays_one(extract, photos, tmp_path, out, expected):
    out.symlink_to(tmp_path / "scratch.h5")
    assert extract(photos).status == 0 and out.is_symlink()
    assert_holds(tmp_path / "scratch.h5", expected)


@pytest.mark.parametrize("finished", [0, 5])
def test_a_kill_in_mid_write_loses_no_finished_image(command, resume, out, expected, finished):
    size = within_image(expected, finished)
    assert finish(start(killed_at_byte(size), *command)).status == -signal.SIGKILL
    assert journal_of(out).stat().st_size == size and not out.exists()
    resume(8 - finished)


def test_kills_in_the_last_step_lose_nothing(command, resume, out, expected):
    for moment, left in (
        (killed_at_byte(within_last_step(expected)), 1),
        (on_event("os.rename", ".partial", "kill()"), 1),
        (on_event("os.remove", ".journal", "kill()"), 0),
    ):
        assert finish(start(moment, *command)).status == -signal.SIGKILL
        assert len(list(out.parent.glob("*.partial"))) == left and out.exists() == (not left)
    resume(0)


def test_a_kill_while_adding_leaves_the_finished_file_whole(
    extract, command, resume, photos, tmp_path, out
):
    (tmp_path / "list").write_text("\n".join(NAMES[:6]))
    extract(photos, "--image-list", tmp_path / "list")
    before = out.read_bytes()
    assert finish(start(killed_at_byte(len(before) + 999), *command)).status == -signal.SIGKILL
    assert out.read_bytes() == before
    resume(0)


def test_a_full_disk_loses_nothing(command, resume, out, expected):
    for size, name in (
        (within_image(expected, 3), ".h5.journal"),
        (within_last_step(expected), ".h5"),
    ):
        ran = finish(start(disk_full_at(size), *command))
        ran.assert_refused(f"{name} (File too large)", "make room")
        assert ran.err.count("\n") == 1 and listing(out.parent) == [journal_of(out).name]
    resume(0)


def test_a_journal_ends_at_its_first_bad_record(command, resume, out, expected):
    finish(start(on_event("open", "4.jpg", "kill()"), *command))
    whole = journal_of(out).read_bytes()
    middle = within_image(expected, 2)
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    cases = [(whole, 4), (whole[:-1], 3), (whole + bytes(4096), 4), (whole + b"\xff" * 99, 4)]
    cases += [(whole[:size], 0) for size in range(400)] + [(bytes(99), 0), (flipped, 2)]
    for content, count in cases:
        journal_of(out).write_bytes(content)
        assert [features.name for features in Journal(out)] == NAMES[:count]
    resume(6)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_though_a_request_hangs(command, resume, out, number):
    with paused_at("3.jpg", *command) as process:
        process.send_signal(number)
        wait_until(lambda: process.poll() is not None, "it to stop")
        finish(process).assert_refused("interrupted", status=128 + number)
    assert listing(out.parent) == [journal_of(out).name]
    resume(5)


def test_two_runs_do_not_share_an_output(capsys, command, out, expected):
    with paused_at("3.jpg", *command) as process:
        run(capsys, *command).assert_refused("another command is writing")
        assert finish(process).status == 0
    assert_holds(out, expected)


def test_it_carries_on_only_as_it_began(capsys, command, resume, others, daemon, photos, out):
    def assert_refuses_changes(path):
        before = path.read_bytes()
        twin = run(capsys, "extract", photos, "-o", out, *others, "--model", "twin")
        twin.assert_refused(f"begun with digest {daemon.model()['digest']}", "(twin)")
        for flag, value, old in (
            ("--max-keypoints", "all", "--max-keypoints 1024"),
            ("--max-side", 50, "--max-side 1600"),
            ("--dtype", "float32", "--dtype float16"),
            ("--shard", "0/2", "no --shard"),
        ):
            run(capsys, *command, flag, value).assert_refused(old, f"{flag} {value}")
        assert path.read_bytes() == before

    finish(start(on_event("open", "2.jpg", "kill()"), *command))
    assert_refuses_changes(journal_of(out))
    resume(6)
    assert_refuses_changes(out)


def test_it_harms_no_file_that_is_not_its_own(extract, photos, out):
    def assert_refused(path, *words):
        before = path.read_bytes()
        extract(photos).assert_refused(*words)
        assert path.read_bytes() == before and listing(out.parent) == [path.name]
        path.unlink()

    out.write_text("notes")
    assert_refused(out, "cannot read", "as a feature file")
    with h5py.File(out, "w") as file:
        file["0.jpg/image_size"] = [64, 48]
    assert_refused(out, "not written by saccade")
    with h5py.File(out, "w") as file:
        file.attrs["saccade_format"] = 2
    assert_refused(out, "format 2", "upgrade")
    journal_of(out).write_bytes(MAGIC.upper())
    assert_refused(journal_of(out), "not a journal")


def test_a_reload_to_other_weights_ends_the_run(capsys, command, resume, photos, tmp_path, out):
    model = shutil.copy(BUILTIN_FILE, tmp_path)
    with Daemon(model, *LIGHT) as changing:
        digest = changing.model()["digest"]
        alone = ("extract", photos, "-o", out, "--url", changing.url, "--concurrency", 1)
        with paused_at("3.jpg", *alone) as process:
            manifest = {"format": 1, "head": {"type": "keypoints", "border": 5}}
            (tmp_path / "superpoint-slim.json").write_text(json.dumps(manifest))
            changing.process.send_signal(signal.SIGHUP)
            wait_until(lambda: changing.model()["digest"] != digest, "the reload")
            finish(process).assert_refused(f"changed from digest {digest}")
        both = run(capsys, *command, "--url", changing.url)
        both.assert_refused(digest, changing.model()["digest"], changing.url)
    resume(5)


def test_daemons_may_die(capsys, command, resume, daemon, photos, tmp_path, out, expected):
    with Daemon(*LIGHT) as mortal:
        mortal.expected_status = -signal.SIGKILL
        url = ("--url", mortal.url, "--concurrency", 1)
        shared = ("extract", photos, "-o", tmp_path / "shared.h5", *url, "--url", daemon.url)
        with paused_at("3.jpg", "extract", photos, "-o", out, *url) as alone:
            before = served(daemon)
            with paused_at("0.jpg", *shared) as both:  # The first URL has been given this image.
                wait_until(lambda: served(daemon) == before + 8, "the other daemon's share")
                mortal.process.kill()
                mortal.process.wait()
                ran = finish(both)
            assert ran.status == 0, ran
            assert_holds(tmp_path / "shared.h5", expected)
            finish(alone).assert_refused("no daemon is answering", mortal.url, "repeat the command")
    resume(5)


def test_a_faulty_daemon_does_not_use_up_the_images(capsys, command, daemon, out, expected):
    fault = answer(500, json.dumps({"error": "it is broken", "code": "internal"}).encode())
    with Proxy(daemon, *[forward] * 3, *[fault] * 99) as faulty:  # once it has said what it serves
        ran = run(capsys, *command, "--url", faulty.url)
    assert ran.status == 0 and "orient=exif" in faulty.paths[3], ran
    assert_holds(out, expected)


def test_a_daemon_that_is_away_joins_when_it_answers(command, daemon, out, expected):
    """The other is held at its first image, so the rest can only go to this one."""
    hold = on_event("open", "0.jpg", "(os.write(1, b'held\\n'), os.read(0, 1))")
    prelude = f"import {daemons.__name__} as daemons; daemons.ASK_AGAIN_S = 0.05; {hold}"
    back = threading.Event()
    acts = answer(502), lambda handler: back.wait(PATIENCE_S) and forward(handler)
    with Proxy(daemon, *acts) as away, start(prelude, *command, "--url", away.url) as process:
        assert f"doing without {away.url}" in process.stderr.readline()
        assert process.stdout.readline() == "held\n"
        back.set()
        assert f"{away.url} is answering" in process.stderr.readline()
        wait_until(lambda: len(Journal(out).origins) == 7, "its share")
        assert finish(process).status == 0
    assert_holds(out, expected)


def test_an_embedding_is_a_global_descriptor(capsys, others, photos, out):
    arguments = ("extract", photos, "-o", out, *others, "--model", "means", "--model-version", 1)
    assert run(capsys, *arguments, "--normalize", "false").status == 0
    found = contents(out)["night/7.jpg"]
    assert set(found) == {"global_descriptor", "image_size"}
    with Image.open(photos / "night/7.jpg") as image:
        means = np.asarray(image).mean(axis=(0, 1)) / 255
    np.testing.assert_allclose(found["global_descriptor"], means, atol=1e-3)


def test_it_asks_for_float16_only_if_it_stores_that(capsys, daemon, photos, tmp_path):
    for dtype, halved in (("float16", len(NAMES)), ("float32", 0)):
        with Proxy(daemon) as proxy:
            flags = ("--url", proxy.url, "-o", tmp_path / f"{dtype}.h5", "--dtype", dtype)
            assert run(capsys, "extract", photos, *flags).status == 0
        posts = [path for path in proxy.paths if "orient=exif" in path]
        assert (len(posts), sum("dtype=float16" in path for path in posts)) == (len(NAMES), halved)


def test_a_daemon_that_has_no_dtype_gives_the_same_file(capsys, daemon, photos, out, expected):
    def as_release_0_1(handler):
        refusal = b'{"error":"the parameter \'dtype\' is unknown","code":"bad_parameter"}'
        (answer(400, refusal) if "dtype" in handler.path else forward)(handler)

    with Proxy(daemon, *[as_release_0_1] * 50) as proxy:
        assert run(capsys, "extract", photos, "--url", proxy.url, "-o", out).status == 0
    assert_holds(out, expected)


def test_an_array_too_large_for_float16_is_stored_as_float32(capsys, tmp_path, out):
    network = torch.nn.Threshold(0.5, 1e6 / 3)
    manifest = {"format": 1, "head": {"type": "embedding", "pool": "mean", "normalize": False}}
    model = tmp_path / "loud.pt"
    torch.jit.save(torch.jit.script(network), model)
    model.with_suffix(".json").write_text(json.dumps(manifest))
    (folder := tmp_path / "flat").mkdir()
    for color in ("black", "white"):
        Image.new("RGB", (8, 8), color).save(folder / f"{color}.png")
    with Daemon(model, *LIGHT) as daemon:
        assert run(capsys, "extract", folder, "--url", daemon.url, "-o", out).status == 0
        loud = daemon.infer((folder / "black.png").read_bytes())["embedding"]
    found = {name: arrays["global_descriptor"] for name, arrays in contents(out).items()}
    np.testing.assert_array_equal(found["black.png"], loud, strict=True)
    np.testing.assert_array_equal(found["white.png"], np.ones(3, np.float16), strict=True)


def test_it_names_what_is_wrong_with_a_command(capsys, extract, others, photos, tmp_path, out):
    for more, words in (
        (others, "bare, means, twin; choose one with --model"),
        (others[:2], "token"),
        ((*others, "--model", "nobody"), "nobody"),
        ((*others, "--model", "bare"), "the head raw"),
        ((*others, "--model", "means", "--threshold", 0.1), "takes no --threshold"),
        ((*others, "--model", "twin", "--nms-radius", 999), "nms_radius"),
        (("--url", f"unix:{tmp_path / 'nothing'}"), "no daemon is answering"),
    ):
        run(capsys, "extract", photos, "-o", out, *more).assert_refused(words)
    extract(photos / "absent").assert_refused("not a folder")
    extract(out.parent).assert_refused("no file in")
    for shard in ("2/2", "0/0", "1", "/8", "-1/2"):
        extract(photos, f"--shard={shard}").assert_refused("from 0 to N-1", status=2)
    extract(photos, "--shard", "8/8").assert_refused("run 0/8 in its place", status=2)
    assert listing(out.parent) == []


def test_a_missing_extra_is_named(command):
    finish(start("sys.modules['h5py'] = None", *command)).assert_refused("h5py", "[extract]")
    ran = finish(start("sys.modules['pycolmap'] = None", "colmap", "f.h5", "-o", "d.db"))
    ran.assert_refused("pycolmap", "[colmap]")


def test_a_terminal_gets_a_bar_and_a_log_gets_lines(command, extract, photos, out, monkeypatch):
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as screen, open(terminal, "wb") as terminal:
        termios.tcsetwinsize(terminal, (24, 100))
        assert finish(start("", *command, stderr=terminal)).status == 0
        shown = b""
        os.write(terminal.fileno(), b"the end")
        while not shown.endswith(b"the end"):
            shown += screen.read(4096)
    assert b"\rextracting: 100%" in shown and b"8/8" in shown
    out.unlink()
    monkeypatch.setattr(progress, "LOG_EVERY_S", 0)
    log = extract(photos).err
    assert "saccade: extracting: 3 of 8 images\n" in log and "\r" not in log


@pytest.fixture
def shards(capsys, daemon, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SACCADE_URL", daemon.url)
    for number in range(4):
        assert run(capsys, "extract", photos, "--shard", f"{number}/4").status == 0
    return [tmp_path / f"features-{number}-of-4.h5" for number in range(4)]


def test_shards_are_fixed_by_name_and_merge_to_the_whole(capsys, shards, resume, out, expected):
    assert [sorted(contents(shard)) for shard in shards] == SHARDS
    ran = run(capsys, "merge", *shards, shutil.copy(shards[0], "copy.h5"), "-o", out)
    assert (ran.status, ran.out) == (0, f"wrote {out}: 8 images\n")
    with h5py.File(out) as file:
        assert file["0.jpg/keypoints"].attrs["uncertainty"] == 2 and "shard" not in file.attrs
    resume(0)
    run(capsys, "merge", *shards, "-o", out).assert_refused("exists already")


def test_merge_refuses_what_does_not_fit(capsys, shards, others, photos, tmp_path, out):
    def merge(*files):
        return run(capsys, "merge", *files, "-o", out)

    merge(shards[0], shards[2]).assert_refused("no file is shard 1/4, 3/4")
    merge(*shards, "absent.h5").assert_refused("there is no absent.h5")
    run(capsys, "extract", photos, "-o", "twin.h5", *others, "--model", "twin")
    merge(*shards, "twin.h5").assert_refused("twin.h5 with digest")
    run(capsys, "extract", photos, "-o", "few.h5", "--max-keypoints", 3)
    merge(*shards, "few.h5").assert_refused("few.h5 with --max-keypoints 3")
    run(capsys, "extract", write_photos(tmp_path / "day2", ["3.jpg"]), "-o", "day2.h5")
    merge(*shards, "day2.h5").assert_refused("different images as '3.jpg'")
    with h5py.File(shutil.copy(shards[0], "hloc.h5"), "a", libver="latest") as file:
        file["theirs.jpg/image_size"] = [64, 48]
    merge(*shards, "hloc.h5").assert_refused("another program put 'theirs.jpg'")
    assert listing(out.parent) == []
    assert merge(*shards[:3], "--partial").status == 0
    assert sorted(contents(out)) == sorted(name for names in SHARDS[:3] for name in names)


def test_merge_says_that_files_were_left_out(capsys, extract, tmp_path, out):
    folder = write_photos(tmp_path / "in", ["good.jpg"])
    (folder / "bad.jpg").touch()
    assert extract(folder).status == 3
    ran = run(capsys, "merge", out, "-o", tmp_path / "merged.h5")
    assert ran.status == 0 and f"{out} was written without 1 file;" in ran.err


def test_merge_takes_an_unfinished_run_only_if_asked(capsys, command, tmp_path, out, expected):
    finish(start(on_event("open", "3.jpg", "kill()"), *command))
    merge = ("merge", *out.parent.glob("features*"), "-o", tmp_path / "so-far.h5")
    run(capsys, *merge).assert_refused(f"{out} is unfinished", "--partial")
    assert run(capsys, *merge, "--partial").status == 0
    assert_holds(tmp_path / "so-far.h5", {name: expected[name] for name in NAMES[:3]})
