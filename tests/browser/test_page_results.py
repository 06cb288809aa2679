"""What the page says and draws for each head, against the daemon's answers to the same requests."""

import numpy as np
import pillow_heif
from page_models import BUILTIN, HOSTILE, SIZE
from PIL import Image
from playwright.sync_api import expect
from visitor import numbers

from support.daemon import REPOSITORY, npy
from support.pictures import decode, encode, scene
from support.streams import tar

GRAY = Image.new("RGB", SIZE, (128, 128, 128))
DOT = 61, 255, 197
# Each canvas path of two points, in the coordinates of the window.
NOTE_LINES = """() => {
  const prototype = CanvasRenderingContext2D.prototype, { lineTo } = prototype;
  window.ends = [];
  prototype.lineTo = function (x, y) {
    const { left, top } = this.canvas.getBoundingClientRect();
    ends.push([left + x, top + y]);
    lineTo.call(this, x, y);
  };
}"""


def near(color, wanted, levels=12):
    return np.abs(np.subtract(color, wanted)).max() <= levels


def swatch(visit, row):
    style = "node => getComputedStyle(node).backgroundColor"
    return np.array(numbers(visit["table.entries .swatch"].nth(row).evaluate(style)))


def on_its_side(image, kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encode(image.transpose(Image.Transpose.ROTATE_90), kind, exif=exif, quality=95)


def test_it_opens_with_a_result_and_the_times_of_that_reply(visit, daemon):
    visit.choose_model(BUILTIN)
    answer = daemon.infer((REPOSITORY / "server/page/coffee.jpg").read_bytes(), model=BUILTIN)
    assert visit["#summary"].text_content() == f"{len(answer['scores']):,} keypoints"
    assert [row[:3] for row in visit.rows("outputs")] == [
        [name, str(array.dtype), str(list(array.shape))] for name, array in answer.items()
    ]
    *_, request = (request for request in visit.requests if request.method == "POST")
    header = request.response().headers["server-timing"]
    stages = dict(entry.split(";dur=") for entry in header.split(", ") if "dur" in entry)
    names, times = (visit[f"#timing {tag}"].all_text_contents() for tag in ("dt", "dd"))
    assert names == [*stages, "round trip"] and len(stages) == 5
    for shown, sent in zip(times, map(float, stages.values()), strict=False):
        assert abs(numbers(shown)[0] - sent) <= (0.051 if sent < 99 else 0.51)


def test_keypoints_lie_where_the_daemon_puts_them_in_every_format(visit, daemon):
    """Browsers differ over the orientation of a PNG or WebP, and cannot read a TIFF or HEIC."""
    pillow_heif.register_heif_opener()
    picture = scene(*SIZE).convert("L").convert("RGB")
    picture.paste((200, 0, 0), (0, 0, 40, 40))
    files = {kind: on_its_side(picture, kind) for kind in ("JPEG", "PNG", "WEBP", "TIFF")}
    files["HEIF"] = encode(picture, "HEIF")
    visit.choose_model(BUILTIN)
    visit.slide("max_side", "Home", "ArrowRight", "ArrowRight")
    assert visit.value("max_side") == "128"
    for kind, file in files.items():
        points = daemon.infer(file, model=BUILTIN, max_side=128)["keypoints"] + 0.5
        assert visit.send({kind: file}) == f"{len(points)} keypoints" and len(points) > 20
        assert visit["figcaption"].text_content() == f"{kind} · 240×160"  # noqa: RUF001
        seen = visit.seen(SIZE)
        assert all(near(seen(x, y), DOT, 40) for x, y in points), kind
        places = [(x, y) for x in range(2, 240, 3) for y in range(2, 160, 3)]
        bare = [place for place in places if np.abs(points - place).max(1).min() > 2.5]
        errors = [np.abs(seen(x + 0.5, y + 0.5) - picture.getpixel((x, y))).max() for x, y in bare]
        assert np.median(errors) < 8 and not any(near(seen(*at), DOT, 60) for at in bare), kind


def test_sliders_start_at_the_defaults_and_reach_the_ends(visit, daemon):
    file = encode(scene(*SIZE))
    visit.send({"scene.png": file})
    visit.choose_model(BUILTIN)
    for parameter in daemon.model(BUILTIN)["parameters"]:
        name, default = parameter["name"], parameter["default"]
        if isinstance(default, bool):
            assert visit.page.get_by_label(name, exact=True).is_checked() == default
        else:
            assert visit.value(name) == str(default)
    visit.slide("max_keypoints", "ArrowLeft")
    visit.slide("threshold", "ArrowRight")
    assert (visit.value("max_keypoints"), visit.value("threshold")) == ("768", "0.006")
    visit.slide("max_keypoints", "End")
    summary = visit.slide("nms_radius", "Home")
    query = {"model": BUILTIN, "max_keypoints": "all", "threshold": "0.006", "nms_radius": "0"}
    assert visit.inferences()[-1] == query | {"format": "safetensors"}
    assert numbers(summary) == [len(daemon.infer(file, **query)["scores"])]
    assert visit.slide("threshold", "End") == "0 keypoints"
    visit["#reset"].click()
    assert numbers(visit.settle()) == [len(daemon.infer(file, model=BUILTIN)["scores"])]
    assert visit.value("max_keypoints") == "1024"


def test_matches_follow_a_known_shift(visit, daemon):
    whole, shift = scene(256, 168), (16, 8)
    files = {
        "a.png": encode(whole.crop((0, 0, *SIZE))),
        "b.png": encode(whole.crop((*shift, 256, 168))),
    }
    body = tar(list(files.values()))
    found = daemon.request("POST", f"/match?model={BUILTIN}&format=npz", body).arrays()
    a, b, mutual = found["keypoints0"], found["keypoints1"], found["matches"]
    visit.send(files)
    assert numbers(visit.choose_model(BUILTIN)) == [len(mutual), len(a), len(b)]

    visit.page.evaluate(NOTE_LINES)
    visit.slide("matches drawn", "End")
    ends = np.reshape(visit.page.evaluate("ends"), (-1, 2, 2))[-len(mutual) :]
    for side in (0, 1):
        box = visit["figure canvas"].nth(side).bounding_box()
        ends[:, side] = (ends[:, side] - (box["x"], box["y"])) * SIZE[0] / box["width"] - 0.5
    wanted = np.hstack([a[mutual[:, 0]], b[mutual[:, 1]]])
    assert sorted(ends.reshape(-1, 4).round().tolist()) == sorted(wanted.tolist())
    assert (np.abs(ends[:, 0] - ends[:, 1] - shift).max(1) < 1.5).mean() > 0.8

    assert visit.slide("threshold", "End") == "0 matches between 0 and 0 keypoints"
    visit["#second-remove"].click()
    expect(visit["#summary"]).to_have_text("0 keypoints")


def test_boxes_and_classes(visit, daemon):
    file = on_its_side(GRAY, "JPEG")
    assert visit.send({"gray.jpg": file}) == "2 boxes"
    boxes = daemon.infer(file, model="boxes")["boxes"]
    assert [(name, score, numbers(edges)) for name, score, edges in visit.rows("entries")] == [
        ("cat", "90.0%", boxes[0].round().tolist()),
        (HOSTILE, "60.0%", boxes[1].round().tolist()),
    ]
    seen = visit.seen(SIZE)
    for row, (x0, y0, x1, y1) in enumerate(boxes):
        x, y = (x0 + x1) / 2, (y0 + y1) / 2
        assert all(near(seen(*at), swatch(visit, row)) for at in [(x0, y), (x1, y), (x, y1)])
        assert all(near(seen(*at), 128) for at in [(x, y), (x0 - 2, y), (x1 + 2, y), (x, y1 + 2)])
        assert near(seen(x0 + 1, y0 - 5), swatch(visit, row)), "its tag"
    assert visit.page.get_by_label("max_side").count() == 0, "the daemon would refuse it"
    visit.page.get_by_label("per_class").uncheck()
    assert visit.slide("threshold", "End", "PageDown", "PageDown", "PageDown") == "1 box"
    assert visit.inferences()[-1]["per_class"] == "false"

    answer = daemon.infer(file, model="classes")
    assert visit.choose_model("classes") == f"espresso, {answer['scores'][0]:.1%}"
    assert [row[:2] for row in visit.rows("entries")] == [
        [label, f"{score:.1%}"]
        for label, score in zip(answer["labels"], answer["scores"], strict=True)
    ]
    assert ["labels", "text", "[3]", ", ".join(answer["labels"])] in visit.rows("outputs")
    assert near(visit.seen(SIZE)(3.2, 5), swatch(visit, 0)), "its tag"
    visit.slide("top_k", "End")
    assert visit.rows("entries")[-1][0] == "猫"


def test_instance_masks_keypoints_and_oriented_boxes(visit):
    visit.choose_model("objects")
    assert visit.send({"gray.png": encode(GRAY)}) == "2 boxes"
    seen = visit.seen(SIZE)
    for row, at in enumerate([(60, 80), (210, 80)]):
        assert near(seen(*at), 128 + (swatch(visit, row) - 128) * 120 / 255)
    assert all(near(seen(*at), 128) for at in [(95, 115), (192, 80), (115, 80)])
    assert near(seen(28, 112), swatch(visit, 0)) and near(seen(180, 80), swatch(visit, 1))

    assert visit.choose_model("oriented") == "1 box"
    seen = visit.seen(SIZE)
    assert all(near(seen(*at), swatch(visit, 0)) for at in [(95, 115), (145, 115), (95, 65)])
    assert all(near(seen(*at), 128) for at in [(120, 90), (70, 130), (160, 140)])


def test_a_mask_has_the_colours_of_its_legend(visit, daemon):
    answer = daemon.infer(encode(GRAY), model="mask")
    visit.send({"gray.png": encode(GRAY)})
    assert visit.choose_model("mask") == "A mask of 3 classes"
    assert [row[:2] for row in visit.rows("entries")] == [
        [label, f"{area / answer['mask'].size:.1%}"]
        for label, area in zip(answer["labels"], answer["areas"], strict=True)
    ]
    tints = {index: 128 + (swatch(visit, index) - 128) * 0.55 for index in (1, 2)}
    tints |= {0: 128, 255: 128 * 0.45}
    seen = visit.seen(SIZE)
    places = [(x, y) for x in (38, 42, 118, 122, 198, 202) for y in (30, 78, 82, 158)]
    assert {answer["mask"][y, x] for x, y in places} == set(tints)
    assert all(near(seen(x, y), tints[answer["mask"][y, x]]) for x, y in places)


def test_a_tiff_gets_one_drawing_and_leaves_none_to_the_next_model(visit, daemon):
    tiff = encode(GRAY, "TIFF")
    levels = """canvas => {
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      return [...new Set(data)].sort((a, b) => a - b);
    }"""
    visit.choose_model("mask")
    visit.send({"gray.tif": tiff})
    for model in ("mask", "classes", "embedding"):
        visit.choose_model(model)
        drawn = decode(daemon.post(tiff, model=model, format="png").body).convert("RGBA")
        assert visit["figure canvas"].evaluate(levels) == np.unique(drawn).tolist()
        assert visit["#overlay"].evaluate(levels) == [0]
    visit.choose_model("boxes")
    assert visit["figure canvas"].evaluate(levels) == [128, 255]
    assert visit["#overlay"].evaluate(levels) != [0]


def test_embeddings_and_raw_outputs(visit, daemon):
    files = {f"{seed}.png": encode(scene(*SIZE, seed)) for seed in (1, 2)}
    a, b = (daemon.infer(file, model="embedding")["embedding"] for file in files.values())
    assert visit.choose_model("embedding") == f"An embedding of {len(a)} values"
    visit.page.get_by_label("normalize").uncheck()
    visit.send({"1.png": files["1.png"]})
    summary = visit.send({"2.png": files["2.png"]}, "#second-file")
    assert summary.startswith("Cosine") and abs(numbers(summary)[0] - a @ b) < 6e-4
    visit["#second-remove"].click()
    expect(visit["figure"]).to_have_count(1)

    assert visit.choose_model("views") == "3 outputs"
    answer = daemon.infer(files["1.png"], model="views")
    rows = {name: rest for name, *rest in visit.rows("outputs")}
    assert {name: row[:2] for name, row in rows.items()} == {
        name: [str(array.dtype), str(list(array.shape))] for name, array in answer.items()
    }
    assert rows["best"][2] == str(answer["best"])
    np.testing.assert_allclose(numbers(rows["<b>means</b>"][2]), answer["<b>means</b>"], rtol=1e-3)
    pixel = "canvas => [...canvas.getContext('2d').getImageData(50, 30, 1, 1).data]"
    negative = answer["negative"]
    wanted = (negative[:, 30, 50] - negative.min()) / np.ptp(negative) * 255
    assert near(visit["table canvas"].evaluate(pixel)[:3], wanted, 1)
    assert visit.send({"a.npy": npy(np.ones((3, 4, 5)))}) == "3 outputs"
    assert "no preview" in visit["figcaption"].text_content()
