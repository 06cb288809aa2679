"""What the client sends for each kind of item, and what it makes of the answers."""

import io
import pickle
import struct

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import saccade
from client_helpers import QUICK, save
from command_helpers import run_python
from saccade.client import items
from support.daemon import Daemon, npz
from support.image_files import pnm, tiff
from support.pictures import as_given, decode, encode, scene
from support.streams import tar

PICTURE = scene(24, 16)
LABELS = ["cat", "écureuil", "猫"]
PETS = "pets & 猫"
ORIENTATION = 0x0112


class Mixed(torch.nn.Module):
    def forward(self, a, b) -> dict[str, torch.Tensor]:
        return {"labels": (a * 9).to(torch.uint8), "sum": a + b, "more": a > b, "best": a.argmax(1)}


def pool():
    return torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, color in {"gray": "gray", "rgb": "rgb", "bare": "auto"}.items():
        save(torch.nn.Identity(), folder / f"{name}.pt", input={"color": color})
    save(Mixed(), folder / "mixed.pt")
    save(pool(), folder / f"{PETS}.pt", head={"type": "classes", "labels": LABELS})
    save(pool(), folder / "embed.pt", head={"type": "embedding"})
    with Daemon(folder, *QUICK) as daemon:
        yield daemon


@pytest.fixture
def client(daemon):
    with saccade.Client(daemon.url, model="rgb") as client:
        yield client


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


def assert_given(result, image, model="rgb"):
    np.testing.assert_allclose(result["output0"], as_given(image, model), atol=1e-6, strict=True)


def test_a_file_in_any_form_gives_pillows_pixels(client, tmp_path):
    data = encode(PICTURE, "JPEG")
    path = tmp_path / "a photo é.jpg"
    path.write_bytes(data)
    for item in (path, str(path), data, bytearray(data), memoryview(data), io.BytesIO(data)):
        assert_given(client.infer(item), decode(data))


def test_dtype_halves_the_floats(client):
    values = np.float32([0.1, -1000.3])
    assert_same(client.infer(values, model="bare", dtype="float16")["output0"], np.float16(values))


def test_a_large_file_is_read_as_it_is_sent(client, tmp_path, monkeypatch):
    monkeypatch.setattr(items, "MAX_HELD_FILE_BYTES", 1000)
    values = np.arange(700_001, dtype=np.float32)
    np.save(path := tmp_path / "large.npy", values)
    assert_same(client.infer(path, model="bare")["output0"], values)
    body = items.encode(path, upright=True, copy=True)
    assert not body.parts
    path.write_bytes(b"less")
    with pytest.raises(saccade.InputError, match="shrank"):
        list(body.pieces())


def test_a_result_says_what_answered(client, daemon):
    result = client.infer(PICTURE)
    assert (result.model, result.version) == ("rgb", "1")
    assert result.digest == daemon.model("rgb")["digest"]
    assert result.image == saccade.ImageInfo(24, 16, 1)
    assert result.image.input == saccade.InputInfo(24, 16, (0, 0), (1, 1))
    assert list(result.timing) == ["decode", "queue", "model", "head", "encode"]
    assert result.timing["model"] > 0 and result.batch_size == 1 and result.request_id
    assert repr(result) == "<Result of rgb: output0 float32[3, 16, 24]>"
    copy = pickle.loads(pickle.dumps(result))
    assert_given(copy, PICTURE)
    assert copy.image == result.image and [copy, result].index(result) == 1
    assert client.infer([1.0], model="bare").image is None
    assert {model["name"] for model in client.models()} >= {"rgb", "gray", PETS}


@pytest.mark.parametrize("dtype", [*"?bBhHiIqQefd", ">i2", ">f4", ">f8"])
def test_an_array_of_any_type_and_layout_arrives(client, dtype):
    values = np.random.default_rng(0).integers(0, 100, (4, 5, 6)).astype(dtype)
    expected = np.dtype(np.float32 if values.dtype.kind == "f" else dtype).newbyteorder("=")
    layouts = values, values.T, values[::-1, ::2], np.broadcast_to(values[0, 0], (2, 6)), values[:0]
    for array in (*layouts, values[0, 0, 0]):
        for item in (array, {"input": array}):
            assert_same(client.infer(item, model="bare")["output0"], np.asarray(array, expected))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float8_e5m2])
def test_a_tensor_arrives_even_if_numpy_would_refuse_it(client, dtype):
    tensor = torch.linspace(-3, 3, 10, requires_grad=True).reshape(2, 5).to(dtype).T
    assert_same(client.infer(tensor, model="bare")["output0"], tensor.detach().float().numpy())


def test_an_array_may_be_an_image(client):
    assert_given(client.infer(np.asarray(PICTURE)[:, ::-1]), ImageOps.mirror(PICTURE))
    assert_given(client.infer({"input": PICTURE.convert("P")}), PICTURE.convert("P"))


def test_named_arrays_give_pytorchs_outputs_in_order_each_with_its_own_memory(client):
    a, b = torch.rand(2, 3, 5, generator=torch.Generator().manual_seed(0))
    expected = Mixed()(a[None], b[None])
    for item in ({"b": b.tolist(), "a": a}, npz(a=a.numpy(), b=b.numpy())):
        result = client.infer(item, model="mixed")
        assert list(result) == list(expected)
        for name, array in result.items():
            assert_same(array, expected[name][0].numpy())
            assert array.flags.writeable and array.flags.aligned and array.flags.owndata


@pytest.mark.parametrize(
    "mode", sorted(set(Image.MODES) - {"F"} - {m for m in Image.MODES if m[0] == "I"})
)
def test_a_pil_image_of_any_8_bit_mode_gives_pillows_conversion(client, mode):
    noise = np.random.default_rng(0).bytes(5 * 3 * 4)
    image = Image.frombytes(mode, (5, 3), noise)  # As an array, it could be channels-first.
    if mode[0] == "P":
        image.putpalette(np.random.default_rng(1).bytes(768))
    plain = image.convert({"La": "LA", "RGBa": "RGBA"}.get(mode, mode)).convert("RGB")
    for model in ("rgb", "gray"):
        assert_given(client.infer(image, model=model), plain, model)


def test_a_palette_with_transparency_raises_no_warning(client):
    data = encode(PICTURE.convert("P"), transparency=bytes(range(200)))
    assert_given(client.infer(decode(data)), PICTURE.convert("P"))


RAMP = np.linspace(0, 1, 35).reshape(5, 7)
DEEP_FILES = {
    "png": encode(Image.fromarray((RAMP * 65535).astype(np.uint16))),
    "pgm": pnm(5, (RAMP * 65535).astype(np.uint16), 65535),
    "big-endian": tiff((RAMP * 65535).astype(">u2"), 1),
    "12 bits": tiff((RAMP * 4095).astype(np.uint16), 1, bits=12),
    "int16": tiff((RAMP * 65535 - 32768).astype(np.int16), 1),
    "int32": tiff((RAMP * (2**32 - 1) - 2**31).astype(np.int32), 1),
    "uint32": tiff((RAMP * (2**32 - 1)).astype(np.uint32), 1),
    "float": tiff(RAMP.astype(np.float32), 1),
}


@pytest.mark.parametrize("kind", DEEP_FILES)
def test_a_deep_pil_image_gives_what_its_file_gives(client, kind):
    found = client.infer(decode(DEEP_FILES[kind]), model="gray")["output0"]
    np.testing.assert_allclose(found[0], RAMP, atol=3e-4)
    from_file = client.infer(DEEP_FILES[kind], model="gray")["output0"]
    np.testing.assert_allclose(found, from_file, atol=1e-6)


@pytest.mark.filterwarnings("error")
def test_8_bit_levels_in_a_deeper_image_bring_a_warning(client):
    gray = PICTURE.convert("L")
    levels = np.asarray(gray)
    for item in (gray.convert("F"), levels.astype("f8")):
        with pytest.raises(saccade.ServerError, match="white is 1"):
            client.infer(item, model="gray")
    for item in (gray.convert("I"), gray.convert("I;16"), levels.astype(">u2")):
        with pytest.warns(UserWarning, match="0 to 255") as caught:
            client.infer(item, model="gray")
        assert caught[0].filename == __file__
    for item in (gray, levels / 250, levels * np.uint16(257), levels * np.uint16(0)):
        client.infer(item, model="gray")
    client.infer(levels.ravel().astype(float), model="bare")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_a_pil_image_is_turned_as_its_file_is(client, kind):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[ORIENTATION] = orientation
        data = encode(PICTURE, kind, exif=exif)
        image = decode(data)
        result = client.infer(image)
        assert_given(result, ImageOps.exif_transpose(decode(data)))
        assert_given(client.infer(ImageOps.exif_transpose(image)), ImageOps.exif_transpose(image))
        if kind != "TIFF":  # Pillow turns one as it loads, and forgets that it did.
            assert result.image == client.infer(data).image
            assert result.image.orientation == orientation
            assert_given(client.infer(image, orient="stored"), decode(data))


def test_xmp_turns_a_picture_and_damaged_exif_does_not_as_in_the_file(client):
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    damaged = b"Exif\0\0XX" + struct.pack("<HI", 42, 8)
    turned, plain = encode(PICTURE, "JPEG", xmp=xmp), encode(PICTURE, "PNG", exif=damaged)
    for data, upright in ((turned, ImageOps.exif_transpose(decode(turned))), (plain, PICTURE)):
        assert client.infer(decode(data)).image == client.infer(data).image
        assert_given(client.infer(decode(data)), upright)


def test_a_result_says_how_many_frames_its_file_has(client):
    animation = encode(PICTURE, save_all=True, append_images=[PICTURE.rotate(9)])
    assert client.infer(animation).image.frames == 2


def closed_image():
    with decode(encode(PICTURE)) as image:
        image.close()
    return image


@pytest.mark.parametrize(
    ("item", "words"),
    [
        ("missing.jpg", "cannot read missing.jpg .No such file"),
        (".", "Is a directory"),
        ("a\0b", "null byte"),
        ("http://127.0.0.1/a.jpg", "download it"),
        (["a.jpg", "b.jpg"], "infer_many"),
        (None, "NoneType"),
        (np.zeros(2, complex), "complex128"),
        (np.zeros(2, object), "object"),
        ([[1], [1, 2]], "not an array"),
        (torch.eye(2).to_sparse(), "not an array"),
        ({"a": "photo.jpg"}, "a: a dict cannot hold a file"),
        ({0: [1]}, "not text"),
        (io.StringIO("text"), "'rb'"),
        (closed_image(), "still open"),
        (decode(encode(PICTURE)[:200]), "truncated"),
        (Image.new("I", (4, 4), 70_000), "range is unknown"),
        (tar([encode(PICTURE)]), "tar or a form"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isprintable() else "",
)
def test_what_cannot_be_sent_is_named(client, item, words):
    with pytest.raises(saccade.InputError, match=words):
        client.infer(item)
    assert_given(client.infer(PICTURE), PICTURE)


def pooled():
    return pool()(torch.from_numpy(as_given(PICTURE, "rgb"))[None])[0]


def assert_pets(result):
    scores, indices = pooled().softmax(0).topk(3)
    assert result["labels"].tolist() == [LABELS[index] for index in indices]
    np.testing.assert_allclose(result["scores"], scores, atol=1e-6)
    assert result.model == PETS


def test_labels_are_text(client):
    assert_pets(client.infer(PICTURE, model=PETS))
    none = client.infer(PICTURE, model=PETS, threshold=1)["labels"]
    assert none.shape == (0,) and none.dtype.kind == "U"


def test_parameters_are_spelt_for_the_daemon(client):
    for normalize, expected in ((False, pooled()), (np.True_, pooled() / pooled().norm())):
        found = client.infer(PICTURE, model="embed", normalize=normalize)["embedding"]
        np.testing.assert_allclose(found, expected, atol=1e-6)
    for outputs in (["labels", "scores"], ("labels", "scores"), "labels,scores"):
        result = client.infer(PICTURE, model=PETS, outputs=outputs, top_k=np.int64(2), version=1)
        assert list(result) == ["labels", "scores"] and len(result["labels"]) == 2
    assert_pets(client.infer(PICTURE, model=PETS, top_k="all", threshold=1e-7, latest="a&b=c +"))
    assert_pets(client.infer(PICTURE, model=PETS, top_k=torch.tensor(3), threshold=np.float32(0.1)))
    assert_given(client.infer(PICTURE, model=None, max_side=None, outputs=None), PICTURE)
    assert client.infer(PICTURE, max_side=12)["output0"].shape == (3, 8, 12)


def test_a_wrong_parameter_is_named(client):
    with pytest.raises(saccade.ServerError, match=r"max_sid.*max_side") as caught:
        client.infer(PICTURE, max_sid=3)
    assert (caught.value.status, caught.value.code) == (400, "bad_parameter")
    with pytest.raises(saccade.SaccadeError, match="draw"):
        client.infer(PICTURE, format="png")
    with pytest.raises(saccade.SaccadeError, match="outputs is empty"):
        client.infer(PICTURE, outputs=[])


def test_draw_gives_a_png(client):
    drawing = client.draw(PICTURE)
    assert_same(np.asarray(decode(drawing)), np.asarray(PICTURE))
    assert drawing._repr_png_() == drawing and len(f"{drawing} {drawing!r}") < 100


def test_the_client_imports_neither_pytorch_nor_pillow(daemon):
    script = """if True:
        import sys, saccade
        assert not {"numpy", "urllib3"} & set(sys.modules)
        assert all(getattr(saccade, name) and name in dir(saccade) for name in saccade.__all__)
        result = saccade.Client(model="bare").infer([1, 2])
        print(result["output0"], {"torch", "PIL"} & set(sys.modules))
    """
    done = run_python("-W", "error", "-c", script, SACCADE_URL=daemon.url)
    assert (done.stdout, done.stderr) == ("[1 2] set()\n", "")
